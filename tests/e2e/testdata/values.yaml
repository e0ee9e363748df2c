# What the steps add to values-layer3.yaml.
usage: {url: "http://receiver.operator/events", tokenSecret: receiver, intervalSeconds: 1}

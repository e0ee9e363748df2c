# What the steps add to values-layer3.yaml.
callers: {cacheSeconds: 3}
usage: {url: "http://receiver.operator/events", tokenSecret: receiver, intervalSeconds: 1}
plans:
  # It earns too slowly for another call within a step.
  three-calls:
    requestsPerSecond: 0.01
    burst: 3
    resourceQuota: {hard: {pods: "7"}}
    limitRange: {limits: [{type: Container, default: {cpu: 700m, memory: 700Mi}}]}
  two-at-once: {concurrentCalls: 2}
  warm: {parkAfterSeconds: 0}
  two-pods: {resourceQuota: {hard: {pods: "2"}}}
  frugal: {concurrentBuilds: 1, storage: 500Ki}
  # Its limits are counted, and never reached.
  vast: {requestsPerSecond: 1000000, burst: 1000000, concurrentCalls: 1000}

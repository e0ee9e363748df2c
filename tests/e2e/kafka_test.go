//go:build linux

package e2e

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"

	"nswatch-tests/internal/testutil"
)

// kafkaVersion is the first with consumer groups. Its clients ask for metadata in version 2.
const kafkaVersion = "0.10.2.0"

// refusingBroker speaks enough of Kafka's protocol to refuse every topic.
type refusingBroker struct {
	mu    sync.Mutex
	asked map[string]int
}

func startBroker(t *testing.T) *refusingBroker {
	b, listener := &refusingBroker{asked: map[string]int{}}, listen(t, kafkaAddress)
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(connection)
			context.AfterFunc(t.Context(), func() { _ = connection.Close() })
		}
	}()
	return b
}

func (b *refusingBroker) serve(connection net.Conn) {
	defer func() { _ = connection.Close() }()
	const metadata, apiVersions = 3, 18
	for size := uint32(0); binary.Read(connection, binary.BigEndian, &size) == nil; {
		request := make([]byte, size)
		if _, err := io.ReadFull(connection, request); err != nil {
			return
		}
		var answer []byte
		switch binary.BigEndian.Uint16(request) {
		case apiVersions:
			// No error, and one kind of request, in the versions 0 to 2.
			answer = []byte{0, 0, 2, 0, metadata, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0}
		case metadata:
			_, body := cutText(request[8:])
			answer = b.metadata(body)
		default:
			return
		}
		header := append(binary.BigEndian.AppendUint32(nil, uint32(4+len(answer))), request[4:8]...)
		if _, err := connection.Write(append(header, answer...)); err != nil {
			return
		}
	}
}

func cutText(from []byte) (text string, rest []byte) {
	end := 2 + int(binary.BigEndian.Uint16(from))
	return string(from[2:end]), from[end:]
}

func appendText(to []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(to, uint16(len(text))), text...)
}

func (b *refusingBroker) metadata(request []byte) []byte {
	const notAuthorized = 29
	host, port, _ := net.SplitHostPort(kafkaAddress)
	number, _ := strconv.Atoi(port)
	// One broker with the id 0, its empty rack, an empty cluster id, and that broker as the controller.
	answer := binary.BigEndian.AppendUint32(appendText([]byte{0, 0, 0, 1, 0, 0, 0, 0}, host), uint32(number))
	answer = append(answer, 0, 0, 0, 0, 0, 0, 0, 0)
	topics := max(int32(binary.BigEndian.Uint32(request)), 0)
	answer, request = binary.BigEndian.AppendUint32(answer, uint32(topics)), request[4:]
	b.mu.Lock()
	defer b.mu.Unlock()
	for range topics {
		var topic string
		topic, request = cutText(request)
		b.asked[topic]++
		// It is not internal, and has no partitions.
		answer = append(appendText(append(answer, 0, notAuthorized), topic), 0, 0, 0, 0, 0)
	}
	return answer
}

func (b *refusingBroker) awaitAsked(t *testing.T, topic string, times int) {
	t.Helper()
	eventually(t, "a consumer of "+topic, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return unless(b.asked[topic] >= times, "the broker was asked for %v", b.asked)
	})
}

func (w *world) kafkaTriggers(t *testing.T) {
	const tenant, neighbour = "queues", "queues-neighbour"
	broker := startBroker(t)
	w.tenants(t, tenant, neighbour)
	create := func(namespace, name, reference string) error {
		return w.create(namespace, "messagequeuetriggers", name, `spec: {mqtkind: fission, messageQueueType: kafka, topic: $NS.`+name+`, `+reference+`}`)
	}
	t.Run("AWeightedReferenceFailsAlone", func(t *testing.T) {
		testutil.Check(t, create(tenant, "weighted", `functionref: {type: function-weights, name: hello, functionweights: {hello: 100}}`))
		w.awaitWarning(t, tenant, "weighted", `only "name" works`)
	})
	t.Run("RefusedTopicsBlockNoSubscription", func(t *testing.T) {
		var err error
		for _, name := range numbered("refused", 8) {
			err = errors.Join(err, create(tenant, name, toHello))
		}
		testutil.Check(t, err)
		broker.awaitAsked(t, tenant+".refused0", 1)
		testutil.Check(t, create(neighbour, "first", toHello))
		broker.awaitAsked(t, neighbour+".first", 1)
		w.awaitWarning(t, tenant, "refused0", "not authorized")
		broker.awaitAsked(t, tenant+".refused0", 2)
	})
}

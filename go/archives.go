package nswatch

import (
	"context"
	"time"
)

// The interfaces in this file are implemented by the managers of packages native and nswatchtest.

// PodKeys serves the roles that sign requests to tenants' pods. Such a role must
// announce FeatureKeys, since no tenant gets a key before all of them do.
type PodKeys interface {
	// PodKey returns what Fission's clients must take for the master when they call a
	// pod in the namespace. That is master itself in a static namespace, and empty
	// where pods have no key. It waits only until the keys have been read once.
	PodKey(ctx context.Context, namespace string, master []byte) ([]byte, error)
}

// ArchiveHost is what a storage service knows of itself.
type ArchiveHost struct {
	// Master is empty if requests are not signed. OldMaster is the one before it.
	Master, OldMaster []byte
	// IDPrefix comes before an archive's name in its id.
	IDPrefix string
	// DefaultPodNamespaces are Fission's functionNamespace and builderNamespace, where set.
	DefaultPodNamespaces []string
}

// ArchiveRequest is a request to the storage service.
type ArchiveRequest struct {
	// URI is the path and query, as they were sent.
	Method, URI string
	// Peer is the IP address of the connection's other end.
	Peer string
	// Received is when its headers arrived.
	Received time.Time
	// Timestamp and Signature are Fission's two headers, and BodySHA256 is in hex.
	Timestamp, Signature, BodySHA256 string
	// Namespace is the one that the request says it is signed for, from Fission v1.27.
	Namespace string
	// Token is the header X-Fission-Tenant-Token, which a request under /customers/ needs.
	Token string
}

// ArchiveVerdict is the answer to an ArchiveRequest.
type ArchiveVerdict struct {
	// Status is 0 if the request is admitted, and otherwise the HTTP status to refuse it with.
	Status int
	// Reason is the body of a refusal.
	Reason string
	// URI is to be served in place of the one that came.
	URI string
	// Caller is the owner that asks, and the record of what it uploads. It is empty
	// for a caller that may do anything.
	Caller string
	// Archive is the name of the archive that is asked for, if one is.
	Archive string
}

// ArchiveUse is what a caller wants of an archive.
type ArchiveUse int

// The uses of an archive.
const (
	ArchiveRead ArchiveUse = iota + 1
	ArchiveList
	ArchiveDelete
)

// ArchiveMigration must be stored before an owner is served: each record, and then the marker.
type ArchiveMigration struct {
	// Records is by the archive's name. Skip an archive that does not exist, or has a record with a UID.
	Records map[string]string
	Marker  string
}

// ArchiveJudge decides who may use which archive. Package archives puts it behind
// net/http. An error means that it cannot tell, so the request must be refused.
type ArchiveJudge interface {
	// AdmitArchiveRequest finds who asks. It waits up to ten seconds to learn that.
	AdmitArchiveRequest(ctx context.Context, host ArchiveHost, request ArchiveRequest) (ArchiveVerdict, error)
	// MayUseArchive takes the archive's record, or nil if it has none.
	MayUseArchive(ctx context.Context, caller string, use ArchiveUse, record []byte) (bool, error)
	// ArchiveMigration takes the stored marker, or "". It reads the cluster only when
	// there is something to migrate.
	ArchiveMigration(ctx context.Context, host ArchiveHost, marker string) (ArchiveMigration, error)
}

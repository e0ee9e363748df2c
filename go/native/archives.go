package native

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"

	"nswatch"
)

var (
	_ nswatch.PodKeys      = (*manager)(nil)
	_ nswatch.ArchiveJudge = (*manager)(nil)
)

func (m *manager) PodKey(ctx context.Context, namespace string, master []byte) (key []byte, err error) {
	err = poll(ctx, func() error {
		var args arguments
		name := args.text("the namespace", namespace)
		return withResult(&args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
			return C.nsw_pod_key(m.handle, name, result, err)
		}, func(o object) {
			if key = master; o.number(C.NSW_FIELD_IS_MASTER) == 0 {
				key = []byte(o.text(C.NSW_FIELD_VALUE))
			}
		})
	})
	return key, err
}

func (m *manager) AdmitArchiveRequest(ctx context.Context, host nswatch.ArchiveHost, request nswatch.ArchiveRequest) (verdict nswatch.ArchiveVerdict, err error) {
	err = poll(ctx, func() error {
		var args arguments
		given := C.nsw_archive_request{
			method:      args.text("Method", request.Method),
			uri:         args.text("URI", request.URI),
			peer:        args.text("Peer", request.Peer),
			received:    C.uint64_t(max(request.Received.Unix(), 0)),
			timestamp:   args.text("Timestamp", request.Timestamp),
			signature:   args.text("Signature", request.Signature),
			body_sha256: args.text("BodySHA256", request.BodySHA256),
			master:      args.text("Master", string(host.Master)),
			old_master:  args.text("OldMaster", string(host.OldMaster)),
			id_prefix:   args.text("IDPrefix", host.IDPrefix),
		}
		given.signing_namespace = args.text("Namespace", request.Namespace)
		given.token = args.text("Token", request.Token)
		given.size = C.size_t(unsafe.Sizeof(given))
		given.default_pod_namespaces, given.default_pod_namespaces_len = args.texts("DefaultPodNamespaces", host.DefaultPodNamespaces)
		return withResult(&args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
			return C.nsw_admit_archive_request(m.handle, &given, result, err)
		}, func(o object) {
			verdict = nswatch.ArchiveVerdict{
				Status:  int(o.number(C.NSW_FIELD_HTTP_STATUS)),
				Reason:  o.text(C.NSW_FIELD_ERROR),
				URI:     o.text(C.NSW_FIELD_URI),
				Caller:  o.text(C.NSW_FIELD_CALLER),
				Archive: o.text(C.NSW_FIELD_NAME),
			}
		})
	})
	return verdict, err
}

func (m *manager) MayUseArchive(ctx context.Context, caller string, use nswatch.ArchiveUse, record []byte) (bool, error) {
	var may C.uint32_t
	err := poll(ctx, func() error {
		var args arguments
		var owners *C.char
		if record != nil {
			owners = args.text("the record", string(record))
		}
		who := args.text("the caller", caller)
		return args.call(func(err *C.nsw_error) C.nsw_status {
			return C.nsw_may_use_archive(m.handle, who, C.nsw_archive_use(use), owners, &may, err)
		})
	})
	return may != 0, err
}

func (m *manager) ArchiveMigration(ctx context.Context, host nswatch.ArchiveHost, marker string) (nswatch.ArchiveMigration, error) {
	due := nswatch.ArchiveMigration{Records: map[string]string{}}
	err := request(ctx, func(args *arguments, timeout C.uint32_t) error {
		stored := args.text("the marker", marker)
		return withResult(args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
			return C.nsw_archive_migration(m.handle, flag(len(host.Master) > 0), stored, timeout, result, err)
		}, func(o object) {
			due.Marker = o.text(C.NSW_FIELD_VALUE)
			for i := range o.length(C.NSW_FIELD_RECORDS) {
				record := o.objectAt(C.NSW_FIELD_RECORDS, i)
				due.Records[record.text(C.NSW_FIELD_NAME)] = record.text(C.NSW_FIELD_VALUE)
			}
		})
	})
	if err != nil {
		return nswatch.ArchiveMigration{}, err
	}
	return due, nil
}

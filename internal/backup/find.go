package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

// Source says which snapshot to use, and with which keys.
type Source struct {
	// Name is a snapshot's name, with or without .zip, a local path, node:path or s3://bucket/key.
	Name string
	S3   *machine.S3
	// PreferS3 looks in the bucket before the hosts.
	PreferS3      bool
	UseLocalState bool
	CustomKeys    *pki.Bundle
}

// finder looks for a copy that verifies. It remembers why others did not.
type finder struct {
	*Store
	choice   chooser
	db       *snapshot.Snapshot // of the chosen copy
	dir      string
	problems plan.Problems
	// found is set once any copy was seen, good or bad.
	found bool
	// locked says why an encrypted copy could not be opened.
	locked error
	// keepAt, if set, gets the chosen copy as it is stored. One that is encrypted then needs no key.
	keepAt  string
	keepErr error
}

// findSnapshot unpacks into dir the first good copy that is this cluster's, and says where it was.
func (s *Store) findSnapshot(ctx context.Context, source Source, dir string) (*snapshot.Snapshot, foundCopy, error) {
	return (&finder{Store: s, dir: dir, choice: s.newChooser()}).find(ctx, source)
}

func (f *finder) find(ctx context.Context, source Source) (*snapshot.Snapshot, foundCopy, error) {
	searches, err := f.searches(source)
	if err != nil {
		return nil, foundCopy{}, err
	}
	for i, search := range searches {
		search(ctx)
		bucketWasAskedFor := source.PreferS3 && i == 0
		if f.choice.settled() || f.db != nil && bucketWasAskedFor {
			break
		}
	}
	if err := f.failure(ctx, source.Name); err != nil {
		return nil, foundCopy{}, err
	}
	for _, problem := range f.problems {
		f.Log.Warn("[etcd] " + problem)
	}
	for _, other := range f.choice.passedOver {
		f.Log.Warnf("[etcd] Passed over another cluster's snapshot: %s", other)
	}
	return f.db, f.choice.accepted[0], nil
}

func (s *Store) newChooser() chooser {
	c := chooser{fromOther: s.FromOtherCluster}
	// A state that only `up --init` has written stands for no cluster yet.
	if r := s.World.Record; r.Etcd.Stage != record.None || r.FromRKE1 {
		c.owner = r
	}
	return c
}

func (f *finder) failure(ctx context.Context, name string) error {
	switch refusal := f.choice.refusal(name); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case len(refusal) > 0:
		return append(f.problems, refusal...)
	case f.db != nil:
		return nil
	case f.locked != nil:
		return append(f.problems, f.locked.Error())
	case f.found:
		return append(f.problems, fmt.Sprintf("no copy of snapshot %q is usable", name))
	}
	return append(f.problems, notFound(name).Error())
}

// search offers the copies in one place to the chooser.
type search func(context.Context)

func (f *finder) searches(source Source) ([]search, error) {
	name := source.Name
	if address, isURL := strings.CutPrefix(name, "s3://"); isURL {
		place := *cmp.Or(source.S3, &machine.S3{})
		bucket, key, _ := strings.Cut(address, "/")
		folder, object := path.Split(key)
		place.Bucket, place.Folder = bucket, strings.TrimSuffix(folder, "/")
		if source.S3 == nil {
			return nil, errors.New("an s3:// name needs the endpoint and keys: " +
				"give --s3 with its flags, or s3backupconfig in cluster.yml")
		}
		return []search{f.inBucket(place, object)}, snapshot.CheckName(object)
	}
	if node, file, isHostPath := strings.Cut(name, ":"+machine.SnapshotDir+"/"); isHostPath && !isFile(name) {
		i := slices.IndexFunc(f.World.Hosts, func(h *plan.Host) bool {
			return h.Name() == node || h.Node.Address == node
		})
		if i < 0 {
			return nil, fmt.Errorf("--name: %s has no node with the name or address %q", f.World.Paths.Config, node)
		}
		return []search{f.onHosts(file, f.World.Hosts[i:i+1])}, snapshot.CheckName(file)
	}
	if f.keepAt == "" && (isFile(name) || strings.ContainsAny(name, `/\`)) {
		return []search{f.inFile(name, name+snapshot.Extension)}, nil
	}
	searches := []search{f.onHosts(name, f.World.Hosts)}
	if source.S3 != nil {
		searches = append(searches, f.inBucket(*source.S3, name))
	}
	if source.PreferS3 {
		slices.Reverse(searches)
	}
	if f.keepAt == "" {
		searches = append(searches, f.inFile(name+snapshot.Extension))
	}
	return searches, snapshot.CheckName(name)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func (f *finder) inFile(paths ...string) search {
	return func(ctx context.Context) {
		if i := slices.IndexFunc(paths, isFile); i >= 0 {
			f.verify(ctx, paths[i], foundCopy{address: paths[i], where: paths[i]})
		}
	}
}

func (f *finder) onHosts(name string, hosts []*plan.Host) search {
	return func(ctx context.Context) {
		files, problems := f.snapshotFiles(ctx, hosts)
		f.problems = append(f.problems, problems...)
		var verified []hostFile
		for _, file := range files {
			named := file.Name == name || file.Name == name+snapshot.Extension
			if named && !f.choice.settled() && !slices.ContainsFunc(verified, file.sameSave) && f.fromHost(ctx, file) {
				verified = append(verified, file)
			}
		}
	}
}

// sameSave spares fetching each host's copy of one snapshot.
func (a hostFile) sameSave(b hostFile) bool {
	return a.Size == b.Size && a.ModTime.Sub(b.ModTime).Abs() < 10*time.Minute
}

func (f *finder) fromHost(ctx context.Context, file hostFile) (verified bool) {
	hostPath, remote := path.Join(machine.SnapshotDir, file.Name), f.Fleet.Get(file.host.Node.Address)
	address := file.host.Name() + ":" + hostPath
	if file.Size > snapshot.MaxDatabaseSize {
		f.reject(address, fmt.Errorf("it has %d bytes; the limit is %d GiB", file.Size, snapshot.MaxDatabaseSize>>30))
		return false
	}
	found := foundCopy{address: address, where: address + ", saved at " + file.ModTime.Format(time.RFC3339)}
	get := func(ctx context.Context, w io.Writer) error { return remote.Docker.Download(ctx, hostPath, w) }
	return f.download(ctx, found, get)
}

func (f *finder) inBucket(place machine.S3, name string) search {
	return func(ctx context.Context) {
		bucket, err := f.openBucket(ctx, place)
		if err != nil {
			f.problems = append(f.problems, err.Error())
			return
		}
		defer func() { _ = bucket.Close() }()
		found := foundCopy{address: bucket.String() + name, where: bucket.String() + name}
		f.download(ctx, found, func(ctx context.Context, w io.Writer) error { return bucket.Get(ctx, name, w) })
	}
}

func (f *finder) download(ctx context.Context, found foundCopy, get func(context.Context, io.Writer) error) (ok bool) {
	ctx, cancel := context.WithTimeout(ctx, fleet.TransferTimeout)
	defer cancel()
	local := filepath.Join(f.dir, "download")
	defer func() { _ = os.Remove(local) }() // the directory goes in the end anyway
	task := f.Progress.Begin("etcd", "", "Fetching "+found.address)
	err := writePrivate(local, func(w io.Writer) error { return get(ctx, w) })
	task.End(err)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.reject(found.address, err)
	}
	return err == nil && f.verify(ctx, local, found)
}

// verify offers a file to the chooser if it is a good snapshot, and reports whether it is.
func (f *finder) verify(ctx context.Context, local string, found foundCopy) (ok bool) {
	task := f.Progress.Begin("etcd", "", "Verifying "+found.address)
	db, err := f.open(ctx, local)
	task.End(err)
	if noKey, ok := errors.AsType[*snapshot.KeyError](err); ok {
		f.locked = fmt.Errorf("cannot use %s: %w", found.address, noKey)
		return true // its other copies would need the same key
	}
	if unusable := (*snapshot.UnusableError)(nil); errors.As(err, &unusable) {
		err = unusable.Err
	}
	if err != nil {
		f.reject(found.address, err)
		return false
	}
	found.packed, _ = record.Decode(db.State) // choosing the keys reports an unusable one
	if f.choice.offer(found) {
		if f.db = db; f.keepAt != "" {
			f.keepErr = os.Rename(local, f.keepAt)
		}
	} else {
		_ = db.Close() // the directory goes in the end anyway
	}
	return true
}

func (f *finder) open(ctx context.Context, local string) (*snapshot.Snapshot, error) {
	if f.keepAt != "" && len(f.Identities) == 0 && snapshot.IsEncrypted(local) {
		return &snapshot.Snapshot{}, snapshot.CheckEncrypted(ctx, local)
	}
	return snapshot.Unpack(ctx, local, f.dir, f.Identities...)
}

func (f *finder) reject(where string, err error) {
	f.found = true
	f.problems = append(f.problems, fmt.Sprintf("cannot use %s: %v", where, err))
}

package cluster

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

	"rke/internal/machine"
	"rke/internal/snapshot"
	"rke/pki"
)

// Source says which snapshot to use, and with which keys.
type Source struct {
	// Name is a snapshot's name, with or without .zip, a local path, or s3://bucket/key.
	Name string
	S3   *machine.S3
	// PreferS3 looks in the bucket before the hosts.
	PreferS3      bool
	UseLocalState bool
	CustomKeys    *pki.Bundle
}

// finder looks for a copy that verifies. It remembers why others did not.
type finder struct {
	*Session
	dir      string
	problems Problems
	// found is set once any copy was seen, good or bad.
	found bool
}

// findSnapshot unpacks the first good copy into dir, and says where it was.
func (s *Session) findSnapshot(ctx context.Context, source Source, dir string) (*snapshot.Snapshot, string, error) {
	f := &finder{Session: s, dir: dir}
	searches, err := f.searches(source)
	if err != nil {
		return nil, "", err
	}
	for _, search := range searches {
		if db, where := search(ctx); db != nil {
			for _, problem := range f.problems {
				s.Log.Warn("[etcd] " + problem)
			}
			return db, where, nil
		}
	}
	if f.found {
		return nil, "", append(f.problems, fmt.Sprintf("no copy of snapshot %q is usable. Nothing was changed", source.Name))
	}
	return nil, "", append(f.problems, fmt.Sprintf("snapshot %q was not found. Nothing was changed; `rke etcd snapshot-list` shows those that there are", source.Name))
}

type search func(context.Context) (db *snapshot.Snapshot, where string)

func (f *finder) searches(source Source) ([]search, error) {
	name := source.Name
	if address, isURL := strings.CutPrefix(name, "s3://"); isURL {
		place := *cmp.Or(source.S3, &machine.S3{})
		bucket, key, _ := strings.Cut(address, "/")
		folder, object := path.Split(key)
		place.Bucket, place.Folder = bucket, strings.TrimSuffix(folder, "/")
		if source.S3 == nil {
			return nil, errors.New("an s3:// name needs the endpoint and keys: give --s3 with its flags, or s3backupconfig in cluster.yml")
		}
		return []search{f.inBucket(place, object)}, snapshot.CheckName(object)
	}
	if isFile(name) || strings.ContainsAny(name, `/\`) {
		return []search{f.inFile(name, name+snapshot.Extension)}, nil
	}
	searches := []search{f.onHosts(name)}
	if source.S3 != nil {
		searches = append(searches, f.inBucket(*source.S3, name))
	}
	if source.PreferS3 {
		slices.Reverse(searches)
	}
	return append(searches, f.inFile(name+snapshot.Extension)), snapshot.CheckName(name)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func (f *finder) inFile(paths ...string) search {
	return func(ctx context.Context) (*snapshot.Snapshot, string) {
		i := slices.IndexFunc(paths, isFile)
		if i < 0 {
			return nil, ""
		}
		return f.unpack(ctx, paths[i], paths[i]), paths[i]
	}
}

func (f *finder) onHosts(name string) search {
	return func(ctx context.Context) (*snapshot.Snapshot, string) {
		files, problems := f.snapshotFiles(ctx, f.world.Hosts)
		f.problems = append(f.problems, problems...)
		for _, file := range files {
			if file.Name != name && file.Name != name+snapshot.Extension {
				continue
			}
			hostPath, remote := path.Join(machine.SnapshotDir, file.Name), f.fleet.get(file.host.Node.Address)
			where := file.host.Name() + ":" + hostPath
			if file.Size > snapshot.MaxDatabaseSize {
				f.reject(where, fmt.Errorf("it has %d bytes; the limit is %d GiB", file.Size, snapshot.MaxDatabaseSize>>30))
			} else if db := f.download(ctx, where, func(ctx context.Context, w io.Writer) error { return remote.Download(ctx, hostPath, w) }); db != nil {
				return db, where + ", saved at " + file.ModTime.Format(time.RFC3339)
			}
		}
		return nil, ""
	}
}

func (f *finder) inBucket(place machine.S3, name string) search {
	return func(ctx context.Context) (*snapshot.Snapshot, string) {
		bucket, err := f.openBucket(ctx, place)
		if err != nil {
			f.problems = append(f.problems, err.Error())
			return nil, ""
		}
		defer func() { _ = bucket.Close() }()
		where := bucket.String() + name
		return f.download(ctx, where, func(ctx context.Context, w io.Writer) error { return bucket.Get(ctx, name, w) }), where
	}
}

func (f *finder) download(ctx context.Context, where string, get func(context.Context, io.Writer) error) *snapshot.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	local := filepath.Join(f.dir, "download")
	defer func() { _ = os.Remove(local) }() // the directory goes in the end anyway
	task := f.Progress.Begin("etcd", "", "Fetching "+where)
	err := writePrivate(local, func(w io.Writer) error { return get(ctx, w) })
	task.End(err)
	if err == nil {
		return f.unpack(ctx, local, where)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		f.reject(where, err)
	}
	return nil
}

func (f *finder) unpack(ctx context.Context, local, where string) *snapshot.Snapshot {
	task := f.Progress.Begin("etcd", "", "Verifying "+where)
	db, err := snapshot.Unpack(ctx, local, f.dir)
	task.End(err)
	if unusable := (*snapshot.UnusableError)(nil); errors.As(err, &unusable) {
		f.reject(where, unusable.Err)
	} else if err != nil {
		f.reject(where, err)
	}
	return db
}

func (f *finder) reject(where string, err error) {
	f.found = true
	f.problems = append(f.problems, fmt.Sprintf("cannot use %s: %v", where, err))
}

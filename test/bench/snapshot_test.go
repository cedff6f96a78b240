//go:build bench

package bench

import (
	"fmt"
	"testing"

	"rke/test/harness"
)

// BenchmarkSnapshotGiB shows that rke streams: a database of 1 GiB that does not compress goes to the
// host and to S3, and back from S3, and peak-MiB stays under 200.
func BenchmarkSnapshotGiB(b *testing.B) {
	const gibibyte, memoryLimit = 1 << 30, 200 << 20
	lab := harness.NewLab(b, 1)
	s3 := lab.StartS3(b)
	c := lab.Cluster(b, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1),
		Extra: harness.NoPods +
			"services: {etcd: {snapshot: false, " +
			"extra_args: {quota-backend-bytes: 4294967296, max-request-bytes: 2000000}}}\n",
	})
	c.Up(b)
	lab.Host(1).Shell(b, `seq 570 | xargs -P 4 -I {} \
		sh -c 'head -c 1900000 /dev/urandom | docker exec -i etcd etcdctl put /filler/{} >/dev/null'`)
	checkSize := func(b *testing.B) {
		var status struct{ Members []struct{ SizeInUse int64 } }
		c.RKE(b, "etcd", "status", "-o", "json").JSON(b, &status)
		if status.Members[0].SizeInUse < gibibyte {
			b.Fatalf("etcd's size is %+v, want 1 GiB", status)
		}
	}
	checkSize(b)

	for _, command := range []string{"snapshot-save", "snapshot-restore"} {
		b.Run(command, func(b *testing.B) {
			b.SetBytes(gibibyte)
			var peak int64
			for i := 0; b.Loop(); i++ {
				name := "large0"
				if command == "snapshot-save" {
					name = fmt.Sprint("large", i)
				}
				args := append([]string{"etcd", command, "--name", name}, s3.Flags()...)
				peak = max(peak, c.RKE(b, args...).PeakMemory)
			}
			if b.ReportMetric(float64(peak)/(1<<20), "peak-MiB"); peak > memoryLimit {
				b.Errorf("rke used %d MiB, and should stay under %d", peak>>20, memoryLimit>>20)
			}
			checkSize(b)
		})
	}
}

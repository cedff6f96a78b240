package docker

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

func TestMountsTellWhoUsesStrandedData(t *testing.T) {
	const bind = "mount /opt/my\\040volumes/pg /var/lib/kubelet/pods/u1/volume-subpaths/data/db/0\n"
	const pods = "pod shop_db-0_u1\npod shop_web_u2\n"
	for _, c := range []struct {
		answer string
		pods   []string
		inUse  bool
	}{
		{"mount /opt/my\\040volumes2 /data\n" + pods, nil, false},
		{bind + pods, []string{"shop/db-0"}, false},
		{bind + "mount /opt/my\\040volumes/pg /var/lib/postgresql\n" + pods, []string{"shop/db-0"}, true},
		{"mount /var/lib/docker/vfs/dir/" + strings.Repeat("a", 64) + "/opt/my\\040volumes /data\n", nil, true},
	} {
		users := mountUsers{Stranded: machine.Stranded{Dirs: []string{"/opt/my volumes"}}}
		for line := range strings.Lines(c.answer) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			if err := users.onLine(key, value, nil); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(users.Pods, c.pods) || users.InUse != c.inUse {
			t.Errorf("%q gives %+v", c.answer, users.Stranded)
		}
	}
}

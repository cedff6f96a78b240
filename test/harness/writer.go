//go:build linux

package harness

import (
	"context"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	writeInterval = 100 * time.Millisecond
	writeTimeout  = 2 * time.Second
)

// Writer creates ConfigMaps in the background, as a client behind a load balancer would:
// after a failure it turns to the next API server, with the kubeconfig as it then is.
type Writer struct {
	Namespace string
	servers   []Kube
	timeout   time.Duration

	stop   context.CancelFunc
	done   chan struct{}
	report WriteReport
}

// WriteReport is what a Writer saw.
type WriteReport struct {
	Acknowledged []string // the ConfigMaps' names
	Failures     int
	LastError    error
	LongestGap   time.Duration // without an acknowledged write; never less than the pace of 100 ms
	GapBegan     time.Time
}

// StartWriter starts writing through the API servers of these hosts.
func (k Kube) StartWriter(t testing.TB, hosts ...int) *Writer {
	t.Helper()
	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, k.lab.Host(host).Address())
	}
	return k.StartWriterAt(t, addresses...)
}

// StartWriterAt starts writing through the API servers at these addresses.
func (k Kube) StartWriterAt(t testing.TB, addresses ...string) *Writer {
	t.Helper()
	return k.startWriter(t, writeTimeout, addresses)
}

// StartImpatientWriter gives a request up sooner, so that one that is lost does not pass for a stall of two seconds.
func (k Kube) StartImpatientWriter(t testing.TB, address string) *Writer {
	t.Helper()
	return k.startWriter(t, writeTimeout/2, []string{address})
}

func (k Kube) startWriter(t testing.TB, timeout time.Duration, addresses []string) *Writer {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	w := &Writer{Namespace: k.Namespace(t), timeout: timeout, stop: stop, done: make(chan struct{})}
	for _, address := range addresses {
		w.servers = append(w.servers, k.At(address))
	}
	go w.run(ctx)
	return w
}

func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	pace := time.NewTicker(writeInterval)
	defer pace.Stop()
	var client *kubernetes.Clientset
	last := time.Now()
	for serial := 0; ctx.Err() == nil; serial++ {
		name := "write-" + strconv.Itoa(serial)
		var err error
		if client == nil {
			client, err = w.connect()
		}
		if err == nil {
			err = w.write(client, name)
		}
		if gap := time.Since(last); gap > w.report.LongestGap {
			w.report.LongestGap, w.report.GapBegan = gap, last
		}
		if err == nil {
			w.report.Acknowledged, last = append(w.report.Acknowledged, name), time.Now()
		} else {
			w.report.Failures++
			w.report.LastError, client = err, nil
		}
		<-pace.C
	}
}

// connect picks the server whose turn it is.
func (w *Writer) connect() (*kubernetes.Clientset, error) {
	config, err := w.servers[w.report.Failures%len(w.servers)].REST()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

func (w *Writer) write(client *kubernetes.Clientset, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), w.timeout)
	defer cancel()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := client.CoreV1().ConfigMaps(w.Namespace).Create(ctx, object, metav1.CreateOptions{})
	return err
}

// Stop ends the writing. Check can follow later, when the API is back.
func (w *Writer) Stop() WriteReport {
	w.stop()
	<-w.done
	return w.report
}

// Check ends the writing, and fails the test if no write was acknowledged or one that was is lost.
func (w *Writer) Check(t testing.TB) WriteReport {
	t.Helper()
	report := w.Stop()
	if len(report.Acknowledged) == 0 {
		t.Fatalf("no write was acknowledged: %v", report.LastError)
	}
	stored := w.stored(t)
	var lost []string
	for _, name := range report.Acknowledged {
		if !stored[name] {
			lost = append(lost, name)
		}
	}
	if len(lost) > 0 {
		t.Fatalf("%d of %d acknowledged writes are lost: %q", len(lost), len(report.Acknowledged), lost)
	}
	t.Logf("%d writes acknowledged and kept, %d failed; the longest gap was %s, from %s",
		len(report.Acknowledged), report.Failures, report.LongestGap.Round(time.Millisecond),
		report.GapBegan.UTC().Format(time.TimeOnly))
	return report
}

// CheckGap is Check, and also reports a time longer than limit in which no write was acknowledged.
func (w *Writer) CheckGap(t testing.TB, limit time.Duration) {
	t.Helper()
	if report := w.Check(t); report.LongestGap > limit {
		t.Errorf("no API server took a write for %s: %v", report.LongestGap, report.LastError)
	}
}

func (w *Writer) stored(t testing.TB) map[string]bool {
	t.Helper()
	names, turn := map[string]bool{}, 0
	Eventually(t, "a list of the writes", func() error {
		turn++
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		client := w.servers[turn%len(w.servers)].Clientset(t)
		list, err := client.CoreV1().ConfigMaps(w.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			names[item.Name] = true
		}
		return nil
	})
	return names
}

package kube

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestDumpTakesTextOnlyFromTheNamedWorkloads(t *testing.T) {
	var pods corev1.PodList
	var events corev1.EventList
	for _, name := range []string{"coredns", "coredns-theirs"} {
		meta := metav1.ObjectMeta{
			Name: name, Namespace: metav1.NamespaceSystem, Labels: map[string]string{"pod-template-hash": "5d"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name + "-5d", Controller: new(true)}},
		}
		text := "text of " + name + "."
		ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", Message: text}}
		pod := corev1.Pod{
			ObjectMeta: meta,
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Args: []string{text}}}},
			Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: ended}}},
		}
		event := corev1.Event{
			ObjectMeta: meta, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: name}, Message: text,
		}
		pods.Items, events.Items = append(pods.Items, pod), append(events.Items, event)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"pods": pods, "events": events}[path.Base(r.URL.Path)])
	}))
	defer server.Close()
	api := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
	for _, all := range []bool{false, true} {
		var mu sync.Mutex
		files := map[string]any{}
		options := DumpOptions{Workloads: map[string]bool{"Deployment/coredns": true}, AllPods: all}
		(&Client{api: api}).Dump(t.Context(), options, func(name string, content any, _ error) {
			mu.Lock()
			defer mu.Unlock()
			files[name] = content
		})
		dump, _ := json.Marshal(files)
		for text, want := range map[string]bool{
			"text of coredns.": true, "logs/coredns_main": true, `"name":"coredns-theirs"`: true,
			"text of coredns-theirs.": all, "logs/coredns-theirs": all,
		} {
			if strings.Contains(string(dump), text) != want {
				t.Errorf("all pods: %t; %q should be there: %t", all, text, want)
			}
		}
	}
}

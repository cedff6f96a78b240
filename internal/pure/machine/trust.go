package machine

// DelegatedTrust is the CAs, as PEM, whose clients the API servers tell other servers to accept.
type DelegatedTrust struct{ ClientCAs, ProxyCAs string }

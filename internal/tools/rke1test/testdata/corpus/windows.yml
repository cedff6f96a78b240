# Tests get this file with CRLF, and with no line end after the last line.
nodes:
  - address: 192.0.2.1 # Büro, 机房: $((2*1024)) is no variable
#   port: 2222
    user: deploy
    role: [controlplane, etcd]
# no workers yet

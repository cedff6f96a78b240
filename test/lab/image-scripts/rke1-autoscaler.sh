#!/bin/sh
# Answers its probes and scales nothing.
echo ok >/dev/shm/healthz
httpd -p 8080 -h /dev/shm && exec /pause

#!/usr/bin/env bash
# In an image: sets up ssh as the MPI operator uses it between a job's pods, with keys that it mounts.
# Pods are new for each job, so their host keys cannot be known.
set -euo pipefail

mkdir -p /run/sshd
printf 'Port 2222\nStrictModes no\nPasswordAuthentication no\n' > /etc/ssh/sshd_config.d/octavo.conf
printf 'Host *-worker-*\n  Port 2222\n  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n' \
  > /etc/ssh/ssh_config.d/octavo.conf

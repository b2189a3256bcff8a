#!/usr/bin/env bash
# Run a command on the head of a Ray cluster whose hosts are network namespaces of this machine.
#
#   tools/hosts.sh 2 ray job submit -- python -m dist_textgraph.train --workers 2 ...
#
# Host i is 10.88.0.i, and has a private /dev/shm and TMPDIR; other files are shared. There is no
# external route, so the command starts any server that it needs. Its exit removes the cluster.
# Inside, `tools/hosts.sh --on I COMMAND...` runs a command on host I.
# Needs root, iproute2, util-linux, and `ray` on PATH.
#
#   HOST_CPUS=4   CPUs that each host declares
#   HOST_GPUS=0   GPUs that each host declares, whether or not they exist
#   HOST_PIN=1    pin each host to one core, assigned round-robin
set -euo pipefail

run_on_host() {
  local host=$1 pin_command=()
  shift
  if [[ -n ${HOST_PIN:-} ]]; then
    read -ra cores <<<"$HOST_CORES"
    pin_command=(taskset --cpu-list "${cores[(host - 1) % ${#cores[@]}]}")
  fi
  "${pin_command[@]}" nsenter --target "$(<"/run/host$host.pid")" --net --mount --wd="$PWD" "$@"
}

add_host() {
  local host=$1
  # This process keeps the host's namespaces alive.
  unshare --net --mount sleep infinity &
  echo $! >"/run/host$host.pid"
  while [[ $(readlink /proc/$!/ns/mnt) == $(readlink /proc/$$/ns/mnt) || $(</proc/$!/comm) != sleep ]]; do
    sleep 0.01
  done
  ip link add "port$host" type veth peer name eth0 netns $!
  ip link set "port$host" master bridge0 up
  run_on_host "$host" sh -ec "
    ip address add 10.88.0.$host/24 dev eth0
    ip link set eth0 up
    ip link set lo up
    mount -t tmpfs tmpfs /dev/shm
    mkdir $state_directory/host$host
    mount --bind $state_directory/host$host $TMPDIR"
}

start_ray() {
  local host=$1
  shift
  run_on_host "$host" ray start "$@" --node-ip-address "10.88.0.$host" --num-cpus "${HOST_CPUS:-4}" \
    --num-gpus "${HOST_GPUS:-0}" --object-store-memory 500000000 >"$state_directory/ray$host.log" 2>&1 ||
    { cat "$state_directory/ray$host.log" >&2 && return 1; }
}

case ${1:-} in
--on)
  shift
  run_on_host "$@"
  ;;
--inside)
  state_directory=$2 host_count=$3
  shift 3
  mount -t tmpfs tmpfs /run
  export HF_HOME=${HF_HOME:-$HOME/.cache/huggingface} HOME=$state_directory/home TMPDIR=/run/tmp
  mkdir "$HOME" "$TMPDIR"
  # Without this file, Ray's head queries cloud metadata endpoints. It also sends one report when
  # usage statistics are disabled, so the report URL is invalid.
  echo '{}' >"$HOME/ray_bootstrap_config.yaml"
  export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere: AWS_EC2_METADATA_DISABLED=true
  export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 RAY_AUTH_MODE=token RAY_worker_niceness=0
  RAY_AUTH_TOKEN=$(</proc/sys/kernel/random/uuid)
  HOST_CORES=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))')
  export RAY_AUTH_TOKEN HOST_CORES RAY_ADDRESS=10.88.0.1:6379 RAY_TMPDIR=$TMPDIR
  ip link add bridge0 up type bridge
  for host in $(seq "$host_count"); do add_host "$host"; done
  start_ray 1 --head
  for host in $(seq 2 "$host_count"); do start_ray "$host" --address "$RAY_ADDRESS"; done
  run_on_host 1 "$@"
  ;;
[1-9]*)
  state_directory=$(mktemp -d)
  trap 'rm -rf "$state_directory"' EXIT
  # When the first process of a PID namespace exits, the kernel kills the others.
  unshare --net --mount --pid --fork --mount-proc --kill-child "$0" --inside "$state_directory" "$@"
  ;;
*)
  echo "usage: $0 HOSTS COMMAND..." >&2
  exit 2
  ;;
esac

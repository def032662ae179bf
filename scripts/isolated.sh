#!/usr/bin/env bash
# Runs a command with no network but loopback. Left to itself, Ray probes cloud metadata addresses
# and reports usage, so the tests that start it run only in here:
#
#   scripts/isolated.sh python -m pytest -m ray
#
# Needs Linux, root, unshare (util-linux) and ip (iproute2). Without them the command is not run.
set -euo pipefail

fail() {
  echo "isolated.sh: $1" >&2
  exit 2
}

[ $# -gt 0 ] || fail "usage: isolated.sh COMMAND [ARGUMENT ...]"
command -v unshare >/dev/null || fail "unshare is missing; install util-linux"
command -v ip >/dev/null || fail "ip is missing; install iproute2"
unshare --net true 2>/dev/null || fail "cannot make a network namespace, which takes root"

private_home=$(mktemp -d)
trap 'rm -rf "$private_home"' EXIT
export HOME=$private_home RAY_TMPDIR=$private_home

# With this file at home, Ray takes its cloud for known and asks no metadata server.
echo '{}' >"$HOME/ray_bootstrap_config.yaml"
export RAY_USAGE_STATS_ENABLED=0
# A test cluster reports even so. Send that to the discard port.
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
# Ray then uses 127.0.0.1, and does not find its own address by way of a public DNS server.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

# A new namespace has only loopback, which starts switched off.
unshare --net sh -c 'ip link set lo up && exec "$@"' isolated.sh "$@"

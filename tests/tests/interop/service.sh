#!/usr/bin/env bash
# Sets a site up as root, serves it as another user with only the given capabilities, and netboots a machine of
# another network namespace as far as its loader. It runs in empty network and PID namespaces, in a scratch folder.
set -euo pipefail
undercroft=$1 ambient=$2 bounding=$3
PATH=$PATH:/usr/sbin
export UNDERCROFT_CONFIG=$PWD/etc/undercroft.toml
unset UNDERCROFT_DATA_DIR UNDERCROFT_LOG

ip link set lo up
ip link add name eno2 type veth peer name machine
ip address add 198.18.0.1/24 dev eno2
ip link set eno2 up
mount -t tmpfs none /run
ip netns add rack
ip link set machine netns rack
ip -netns rack link set machine up

umask 077
install -d -m 0700 -o 900 -g 900 data
# Whoever started this must be able to delete the folder.
trap 'cat log; rm -rf data' EXIT
"$undercroft" init --interface eno2 --data-dir data
sed -i 's/^#discovery = false/discovery = true/' "$UNDERCROFT_CONFIG"
chmod 644 "$UNDERCROFT_CONFIG"

setpriv --reuid 900 --regid 900 --clear-groups --no-new-privs \
    --inh-caps "$ambient" --ambient-caps "$ambient" --bounding-set "$bounding" "$undercroft" serve 2> log &
server=$!
until [ -e data/url ]; do
    kill -0 "$server"
    sleep 0.1
done
grep -E '^(Uid|CapEff)' "/proc/$server/status"

# Options 60 and 93 make it look like a BIOS's PXE.
ip netns exec rack busybox udhcpc -i machine -f -q -n -t 20 -T 1 -s /bin/true -V PXEClient -x 0x5d:0000 2>&1
ip -netns rack address add 198.18.0.10/24 dev machine
for url in tftp://198.18.0.1/snponly.efi http://198.18.0.1:8080/boot/snponly.efi; do
    ip netns exec rack curl -fsS --noproxy '*' --max-time 60 "$url" | cmp - /usr/lib/ipxe/snponly.efi
done

"$undercroft" doctor
kill "$server"
wait "$server"

#!/bin/bash
# Runs a command as root under Debian's own kernel, which has NFS and a whole cgroup v2.
#
#   in-vm.sh COMMAND...        Settings:  NFS=4.2 (or 3)  MEMORY=3G
#
# The guest sees this machine's files, and its changes to them vanish. It has no network but loopback. The kernel's NFS
# server exports /export, and /nfs/a and /nfs/b are two clients with separate caches. The processor is emulated, and
# 10 to 20 times slower, but the guest's clock counts a nanosecond for each instruction, so no deadline there trips.
# Needs Debian's qemu-system-x86, busybox-static, nfs-kernel-server, cpio and kmod.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/in-vm
version=${NFS:-4.2}

# Downloads the kernel, and makes an initrd that mounts this machine's files as the root.
make_cache() (
  rm -rf "$cache"
  mkdir -p "$cache/initramfs"/{bin,modules}
  cd "$cache"
  apt-get download -qq "$(apt-cache depends linux-image-amd64 | awk '/Depends/ {print $2}')" 2>/dev/null
  dpkg -x ./*.deb kernel
  rm ./*.deb
  release=$(ls kernel/lib/modules)
  depmod -b kernel "$release"
  modprobe -d kernel -S "$release" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
    awk '!seen[$2]++ {print $2}' >order
  xargs cp -t initramfs/modules <order
  xargs -n1 basename <order >initramfs/order
  cp /bin/busybox initramfs/bin
  cat >initramfs/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $(cat /order); do insmod /modules/$module; done
mkdir /host /changes /new
mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose host /host
mount -t tmpfs none /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work none /new
mkdir /new/call
mount -t 9p -o trans=virtio call /new/call
exec switch_root /new /bin/bash /call/boot
END
  chmod +x initramfs/init
  (cd initramfs && find . | cpio --quiet -o -H newc) >initrd
)

[[ -e $cache/initrd ]] || make_cache
call=$(mktemp -d)
trap 'rm -rf "$call"' EXIT
{ export -p; printf 'cd %q; exec ' "$PWD"; printf '%q ' "$@"; } >"$call/command"
cat >"$call/boot" <<END
export PATH=/usr/sbin:/usr/bin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup
mkdir -p /dev/shm /dev/pts /export /nfs/{a,b} /lib/modules
ln -s /proc/self/fd /dev/fd
mount -t devpts none /dev/pts
for folder in /dev/shm /run /export; do mount -t tmpfs none \$folder; done
mount --bind $cache/kernel/lib/modules /lib/modules
modprobe -a nfsd nfsv3 nfsv4 fuse
ip link set lo up

echo 0 >/proc/sys/fs/leases-enable # the server takes both mounts for one client, and would recall no delegation
mount -t nfsd none /proc/fs/nfsd
echo 10 | tee /proc/fs/nfsd/nfsv4{lease,grace}time /proc/sys/fs/nfs/nlm_grace_period
rpcbind
rpc.statd --no-notify
exportfs -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.1:/export
rpc.mountd
rpc.nfsd 8
for client in a b; do
  mount -t nfs -o vers=$version,nosharecache 127.0.0.1:/$([[ $version != 3 ]] || echo export) /nfs/\$client
done

bash /call/command >/call/output 2>&1 </dev/null
echo \$? >/call/status
echo o >/proc/sysrq-trigger
sleep 60
END

touch "$call/output"
qemu-system-x86_64 -accel tcg -icount shift=0 -cpu max -m "${MEMORY:-3G}" -nic none -display none -no-reboot \
  -serial "file:$call/console" -kernel "$cache"/kernel/boot/vmlinuz-* -initrd "$cache/initrd" \
  -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -virtfs "local,path=$call,mount_tag=call,security_model=none" &
tail --pid=$! -n+1 -f "$call/output"
[[ -e $call/status ]] || { tail -20 "$call/console" >&2; exit 2; }
exit "$(cat "$call/status")"

#!/bin/bash
# Runs a command of this checkout inside another Debian release, which has another Slurm. Needs root and debootstrap.
#
#   in-debian.sh SUITE DIR COMMAND...      makes DIR the first time: about 2 minutes and 700 MB
set -eu
suite=$1
root=$(realpath -m "$2")
shift 2

if [ ! -e "$root/.ready" ]; then
  [ -e "$root/etc/debian_version" ] || debootstrap --variant=minbase "$suite" "$root"
  printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # installing must start no service
  chmod +x "$root/usr/sbin/policy-rc.d"
  DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y --no-install-recommends \
    slurmctld slurmd slurm-client libslurm-dev munge iproute2 procps \
    gcc musl-tools libc6-dev make ninja-build pkg-config libfuse3-dev fuse3 libexpat1 libffi8 libstdc++6 ca-certificates
  # The checkout's venv points at this machine's Python, and PyDarshan has no wheel for Debian 13's.
  python=$(basename "$(realpath /usr/bin/python3)")
  cp -a "/usr/bin/$python" "$root/usr/bin/"
  cp -aL "/usr/lib/$python" "$root/usr/lib/"
  ln -sf "$python" "$root/usr/bin/python3"
  touch "$root/etc/hosts" "$root/.ready" # the cluster mounts its own hosts over that
fi

# pivot_root, because the cluster cannot make its own namespaces inside a chroot.
exec unshare -m bash -ec '
  root=$1 checkout=$PWD
  shift
  mount --bind "$root" "$root"
  for folder in /dev /proc /sys "$checkout"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
  done
  mkdir -p "$root/.host"
  pivot_root "$root" "$root/.host"
  umount -l /.host
  cd "$checkout"
  mount -t tmpfs none build # slowfs is built again, for the libfuse here
  dpkg-query -W slurmd
  exec "$@"' - "$root" "$@"

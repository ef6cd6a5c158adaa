#!/bin/bash
# A private Slurm cluster in a folder. Needs root and Debian's slurm-wlm, munge and iproute2.
#
#   cluster.sh up DIR | down DIR | user DIR COMMAND... | root DIR COMMAND... | node DIR NAME COMMAND...
#
# It lives in its own network (loopback only), pid, mount and host-name namespaces, so `down` ends one process and
# the kernel ends the rest. Each node has its own DIR/local and /run. The users user1 and user2 exist only inside;
# `user` runs as $AS, or as user1. What is mounted later under a shared mount of the machine appears inside too.
#
# Settings for `up`:  NODES=2  FLAGS=Contain  EXTRA='more slurm.conf lines'  PLUGSTACK='optional /x/plugin.so'
#   CLIENTS='/nfs/a /nfs/b'   each node sees its own of these mounts as DIR/shared, and the home folders lie there
#   OWN_SHM=yes               each node has its own /dev/shm, so that none takes another's index for an orphan
#
# On a machine with only cgroup v2, Slurm uses that, and enforces --mem.
set -eu
action=$1
dir=$(realpath -m "$2")
shift 2
self=$(realpath "$0")
export v2=$([ -d /sys/fs/cgroup/freezer ] || echo yes)
cgroup=/sys/fs/cgroup$([ "$v2" ] || echo /freezer)/stager-test-$(basename "$dir")
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

enter() { exec nsenter -t "$(cat "$dir/init.pid")" -n -p -m -u -r -w -- "$@"; }

await() {
  for _ in $(seq 1200); do "$@" 2>/dev/null && return; sleep 0.05; done
  echo "gave up on '$*'; see $dir/log" >&2
  return 1
}

all_idle() { [ "$(timeout 20 "$self" root "$dir" sinfo -h -t idle -o %D)" = "$NODES" ]; }
controller_listens() { (: </dev/tcp/127.0.0.1/6817); }
mount_client() { [ -z "${CLIENTS:-}" ] || mount --bind "$(cut -d' ' -f"$1" <<<"$CLIENTS")" "$dir/shared"; }
remove_cgroup() { [ ! -d "$cgroup" ] || find "$cgroup" -depth -type d -exec rmdir {} +; }

write_configuration() {
  cat >"$dir/slurm.conf" <<END
ClusterName=lab
SlurmctldHost=ctl(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge/sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n/spool
SlurmctldPidFile=$dir/ctl.pid
SlurmdPidFile=$dir/%n/pid
SlurmctldLogFile=$dir/log/ctl.log
SlurmdLogFile=$dir/log/%n.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/$([ "$v2" ] && echo cgroup || echo none)
JobAcctGatherType=jobacct_gather/linux
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU${v2:+_Memory}
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=2
TmpFS=$dir/local
${FLAGS:+PrologFlags=$FLAGS}
$(for i in $(seq "$NODES"); do
    echo "NodeName=n$i NodeHostname=n$i NodeAddr=127.0.0.1 Port=$((17000 + i)) CPUs=16 RealMemory=2000 TmpDisk=1000"
  done)
PartitionName=p Nodes=ALL Default=YES State=UP
${EXTRA:-}
END
  if [ "$v2" ]; then
    printf '%s\n' CgroupPlugin=cgroup/v2 IgnoreSystemd=yes ConstrainRAMSpace=yes
  else
    echo CgroupPlugin=cgroup/v1
  fi >"$dir/cgroup.conf"
  echo "${PLUGSTACK:-}" >"$dir/plugstack.conf"
}

add_users_and_hosts() {
  { cat /etc/passwd; for u in 1 2; do echo "user$u:x:424$u:424$u::$dir/home/user$u:/bin/bash"; done; } >"$dir/passwd"
  { cat /etc/group; printf 'user1:x:4241:\nuser2:x:4242:\nproj:x:4243:user1,user2\n'; } >"$dir/group"
  echo "127.0.0.1 localhost ctl $(seq -s' ' -f n%g "$NODES")" >"$dir/hosts"
  for file in passwd group hosts; do mount --bind "$dir/$file" "/etc/$file"; done
}

case $action in
up)
  [ ! -e "$dir/init.pid" ] || { echo "already up: $dir" >&2; exit 1; }
  export NODES=${NODES:-2} FLAGS=${FLAGS-Contain}
  mkdir -p "$dir"/{log,state,local,munge,shared}
  if [ "${CLIENTS:-}" ]; then mkdir -p "${CLIENTS%% *}/home"; ln -s shared/home "$dir/home"; else mkdir "$dir/home"; fi
  install -d -o 4241 -g 4243 -m 2775 "$dir/work"
  write_configuration
  setsid unshare --propagation slave -n -m -u -p -f --kill-child "$self" _init "$dir" </dev/null >"$dir/log/init.log" 2>&1 &
  await pgrep -P $! >"$dir/init.pid"
  await test -e "$dir/ready"
  await all_idle
  ;;
_init)
  hostname ctl
  ip link set lo up
  ip addr add 127.0.0.2/8 dev lo # Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count
  mount -t proc proc /proc
  cd "$dir/work"
  add_users_and_hosts
  mount_client 1
  for u in 1 2; do install -d -o "424$u" -g "424$u" -m 700 "$dir/home/user$u"; done
  (umask 077; head -c 128 /dev/urandom >"$dir/munge/key")
  munged -f --key-file="$dir/munge/key" --socket="$dir/munge/sock" --pid-file="$dir/munge/pid" \
    --log-file="$dir/log/munge.log" --seed-file="$dir/munge/seed"
  export SLURM_CONF=$dir/slurm.conf
  slurmctld -D -c -i >/dev/null 2>&1 &
  await controller_listens
  for i in $(seq "$NODES"); do unshare --propagation slave -m -u "$self" _node "$dir" "n$i" & done
  touch "$dir/ready"
  while :; do sleep 1000 & wait $! || :; done # as process 1, this reaps orphans
  ;;
_node)
  hostname "$1"
  mkdir -p "$dir/$1"/{spool,run}
  install -d -m 1777 "$dir/$1/local"
  mount --bind "$dir/$1/local" "$dir/local"
  mount --bind "$dir/$1/run" /run
  mount_client "${1#n}"
  [ -z "${OWN_SHM:-}" ] || mount -t tmpfs none /dev/shm
  # Slurm gets a new cgroup as its root, and sees none of the machine's.
  mkdir -p "$cgroup/$1"
  # pids is there because Slurm 22.05 misreads the last controller in the list.
  export controllers='+cpu +cpuset +memory +pids'
  [ ! "$v2" ] || for group in "$cgroup"/{..,.}; do echo "$controllers" >"$group/cgroup.subtree_control"; done
  echo $$ >"$cgroup/$1/cgroup.procs"
  exec unshare -C bash -ec '
    umount -R /sys/fs/cgroup
    if [ "$v2" ]; then
      mount -t cgroup2 none /sys/fs/cgroup
      slice=/sys/fs/cgroup/system.slice
      mkdir -p $slice/slurmd.service
      echo $$ >$slice/slurmd.service/cgroup.procs
      for group in $slice/{..,.}; do echo "$controllers" >$group/cgroup.subtree_control; done
    else
      mount -t tmpfs none /sys/fs/cgroup
      mkdir /sys/fs/cgroup/freezer
      mount -t cgroup -o freezer none /sys/fs/cgroup/freezer
    fi
    exec slurmd -D -N "$0" >/dev/null' "$1"
  ;;
user)
  user=${AS:-user1}
  enter setpriv --reuid "$user" --regid "$user" --init-groups \
    env -i HOME="$dir/home/$user" USER="$user" PATH="$PATH" SLURM_CONF="$dir/slurm.conf" "$@"
  ;;
root) enter env -i PATH="$PATH" SLURM_CONF="$dir/slurm.conf" "$@" ;;
node) exec "$self" root "$dir" nsenter -t "$(cat "$dir/$1/pid")" -m -u -C -- "${@:2}" ;;
down)
  init=$(cat "$dir/init.pid")
  if [ -n "$init" ] && grep -qa "_init.$dir" "/proc/$init/cmdline"; then
    kill -9 "$init"
    await test ! -e "/proc/$init"
  fi
  await remove_cgroup
  rm -f "$dir/init.pid" "$dir/ready"
  ;;
esac

#!/usr/bin/env bash
# A one-node Slurm on loopback, from Debian's slurm-wlm and munge, with all its files in DIR.
#
#     tests/slurm/cluster.sh start DIR     (as root; then export SYMSEL_TEST_SLURM=DIR)
#     tests/slurm/cluster.sh stop DIR
set -euo pipefail
mkdir -p "$2"
dir="$(cd "$2" && pwd)"
export SLURM_CONF="$dir/slurm.conf" PATH="$PATH:/usr/sbin:/sbin"

if [ "$1" = stop ]; then
    timeout 10 scancel --signal=KILL --full --me || true
    for file in "$dir"/{slurmd,slurmctld,munged}.pid; do
        if [ -f "$file" ]; then kill "$(cat "$file")" || true; fi
    done
    exit
fi

# Slurm resolves no address at all where the only one is 127.0.0.1, as in a private namespace.
if [ "$(ip -4 -oneline address | wc -l)" -le 1 ]; then
    ip address add 127.0.0.2/8 dev lo
fi

host="$(hostname -s)"
cat > "$SLURM_CONF" <<CONF
ClusterName=symsel
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$dir/munge.socket
SlurmUser=root
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
ReturnToService=2
MailProg=/bin/true
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF

mkdir -p "$dir/state" "$dir/spool"
(umask 077 && head -c 128 /dev/urandom > "$dir/munge.key")
munged --force --socket="$dir/munge.socket" --key-file="$dir/munge.key" \
    --pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
slurmctld -c
slurmd
for _ in $(seq 60); do
    if [ "$(sinfo --noheader --partition=usual --format=%t)" = idle ]; then exit; fi
    sleep 0.5
done
tail "$dir"/*.log >&2
exit 1

# Gives a process in new namespaces its own system directories and cgroup mounts.

isolate_files() {
    local directory id controllers options
    # Mounting over system directories is safe only in namespaces of its own.
    [[ $PPID == 1 && $(</proc/1/comm) == tini-static ]] || fail "start this with tests/real-node/run"
    mount --make-rprivate /
    mount --make-rshared /
    # The kubelet and CNI have fixed paths in these.
    for directory in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs "$directory"; done

    # Mounted afresh, each hierarchy has this process's cgroup as its root.
    mount -t sysfs sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while IFS=: read -r id controllers _; do
        ((id != 0)) || continue
        directory=/sys/fs/cgroup/${controllers#name=}
        options=${controllers/#name=/none,name=}
        mkdir "$directory"
        mount -t cgroup -o "$options" cgroup "$directory"
    done </proc/self/cgroup
}

# make_cgroup PATH
make_cgroup() {
    local file
    mkdir "$1" || return
    for file in cpuset.cpus cpuset.mems; do
        if [[ -e $1/$file ]]; then cat "$1/../$file" >"$1/$file"; fi
    done
}

# Runs a script in new namespaces, which die with their parent even if that gets SIGKILL.
ISOLATED=(setpriv --pdeathsig KILL unshare --mount --net --pid --uts --ipc --cgroup --fork --kill-child --mount-proc
    tini-static -- bash)

# start NAME COMMAND...
start() { "${@:2}" &>"$LOGS/$1.log" & }

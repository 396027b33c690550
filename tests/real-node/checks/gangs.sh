# Each application needs all the free CPU, so the kubelet refuses any executor that comes before its placeholder has gone.
check_gangs() {
    local used cpu
    say "two applications that each fill the node"
    use_namespace gangs
    used=$(kubectl describe node node-1 | awk '$1 == "cpu" && $2 ~ /m$/ { print $2 + 0 }')
    cpu=$(((2000 - used) / 3))m
    submit first "$cpu" --conf "$ANNOTATION" --class Sum "$JOBS" finish
    wait_for "first to start" prints 'Running|Failed' phase first
    submit second "$cpu" --conf "$ANNOTATION" --class Sum "$JOBS"
    reach_gate first finish
    expect_waiting second Unschedulable
    add_tenant
    expect_answer "gangs/second is waiting" as_tenant explain second
    ! as_tenant queues pause root.gangs 2>/dev/null || fail "a tenant paused a queue"
    quietly muster queues pause root.gangs
    expect_answer "paused" as_tenant explain second
    quietly muster queues resume root.gangs
    open_gate first finish
    expect_result first "sum 4950"
    expect_result second "sum 4950"
    expect_answer "gangs/second succeeded" as_tenant explain second
    expect_answer "gangs +first" as_tenant apps --ended
    expect_answer "gangs" muster usage --by namespace
    "$PYTHON" "$HERE/history.py" gangs "$LOGS/pods-gangs.jsonl"
    say "ok: executors took their placeholders' room, applications took turns, and the kubelet refused no pod"
}

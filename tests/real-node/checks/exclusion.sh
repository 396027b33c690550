# Failed tasks. Executors' scratch space is all but full on node-3: see node.sh.

SCRATCH=spark.kubernetes.executor.volumes.hostPath.spark-local-dir-scratch
ON_SCRATCH=(--conf "$SCRATCH.mount.path=/scratch" --conf "$SCRATCH.options.path=/var/lib/scratch")

# submit_shuffle APP MODE SPARK_SUBMIT_ARGUMENT...: three executors, with room for them on any two nodes.
submit_shuffle() {
    submit "$1" 500m --conf spark.executor.instances=3 --conf spark.kubernetes.driver.request.cores=100m \
        "${@:3}" --class Shuffle "$JOBS" "$2"
}

# The node of each executor that the application has had.
executor_nodes() {
    jq -r --arg app "$1" '.object | select(.metadata.labels | .["spark-app-name"] == $app and has("spark-exec-id"))
        | .spec.nodeName // empty' "$LOGS/pods-$NAMESPACE.jsonl" | sort -u
}

expect_spread() { (($(executor_nodes "$1" | wc -l) > 1)) || fail "the executors of $1 were all on one node"; }

exclusions() { kubectl get nodes -o json | jq -r '.items[].metadata.annotations["muster.dev/exclusions"] // empty'; }

expect_no_exclusion() {
    # Muster reads a driver's log after it has ended.
    sleep 5
    ! prints "\"$NAMESPACE\"" exclusions || fail "$1 excluded a node: $(exclusions)"
    ! prints . kubectl get events --field-selector reason=NodeExcluded -o name || fail "$1 excluded a node for a while"
    say "ok: $1 excluded nothing"
}

check_faulty_jobs() {
    local mode
    add_nodes 2 3
    use_namespace faulty
    for mode in everywhere poisoned; do
        submit_shuffle "$mode" "$mode" --conf "$ANNOTATION"
        wait_for "$mode to end" has_ended "$mode"
        prints 'aborted due to stage failure' kubectl logs "$mode-driver" || fail "the tasks of $mode did not fail"
        expect_spread "$mode"
        expect_no_exclusion "$mode"
    done
}

# run_ten SPARK_SUBMIT_ARGUMENT...: sets `placed` and `aborted`.
run_ten() {
    local run app
    placed=0 aborted=0
    for run in {1..10}; do
        app=nightly-$run
        submit_shuffle "$app" sound "$@" "${ON_SCRATCH[@]}"
        wait_for "$app to end" has_ended "$app"
        if prints node-3 executor_nodes "$app"; then
            placed=$((placed + 1))
        elif [[ $(phase "$app") == Failed ]]; then
            fail "$app failed on sound disks"
        fi
        if [[ $(phase "$app") == Failed ]]; then aborted=$((aborted + 1)); fi
        say "$app $(phase "$app") with executors on $(executor_nodes "$app" | xargs)"
    done
}

check_bad_disk() {
    local placed aborted counts
    add_nodes 2 3
    say "ten applications beside a bad disk, under Muster"
    use_namespace nightly
    run_ten --conf "$ANNOTATION"
    ((placed <= 4)) || fail "$placed applications put an executor on the bad node"
    kubectl get node node-3 -o json | jq -e '.metadata.annotations["muster.dev/exclusions"] | fromjson
        | any(.exclusions[]; .scope == "namespace" and all(.evidence[]; .cause | test("failed tasks")))' >/dev/null ||
        fail "node-3 is not excluded for its failed tasks: $(exclusions)"
    [[ $(kubectl get nodes -l muster.dev/excluded -o name) == node/node-3 ]] || fail "a sound node is excluded"
    muster nodes
    counts="Muster $placed ($aborted aborted)"

    say "the same under kube-scheduler"
    use_namespace nightly-peer
    run_ten
    echo "bad disk: of 10 applications, these put an executor there: $counts, kube-scheduler $placed ($aborted aborted)"
}

check_first_run() {
    add_nodes 2 3
    use_namespace first-run
    submit_shuffle guarded sound --conf "$ANNOTATION" "${ON_SCRATCH[@]}" --conf spark.excludeOnFailure.enabled=true
    expect_result guarded "240 records"
    prints 'No space left on device' kubectl logs guarded-driver || fail "guarded never met the bad disk"
}

check_spot() {
    add_nodes 2 3
    use_namespace spot
    submit_shuffle spot gated --conf "$ANNOTATION" --conf spark.kubernetes.driver.node.selector.kubernetes.io/hostname=node-1 \
        --conf spark.shuffle.io.maxRetries=0 --conf spark.shuffle.io.connectionTimeout=5s
    reach_gate spot reduce
    prints node-2 executor_nodes spot || fail "spot has no executor on node-2"
    lose_node 2
    open_gate spot reduce
    expect_result spot "240 records"
    prints 'FetchFailed|Shuffle files lost|Resubmitting' kubectl logs spot-driver || fail "spot lost no shuffle file"
    expect_no_exclusion spot
}

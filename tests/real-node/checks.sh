# What the test does on the node, as a user would: with kubectl, spark-submit and the shipped manifests.

ANNOTATION=spark.kubernetes.driver.annotation.muster.dev/schedule=true

# prints PATTERN COMMAND...
prints() { grep -qE "$1" <<<"$("${@:2}")"; }

# Keeps a command's output out of the report.
quietly() { "$@" >>"$LOGS/kubectl.log"; }

phase() { kubectl get pod "$1-driver" -o 'jsonpath={.status.phase}'; }

why_pending() {
    kubectl get pod "$1-driver" -o json |
        jq -r '.status.conditions[]? | select(.type == "PodScheduled") | "\(.reason): \(.message)"'
}

has_no_executors() {
    local pods
    pods=$(kubectl get pods -l "spark-app-name=$1,spark-role=executor" -o name) && [[ -z $pods ]]
}

has_ended() { prints 'Succeeded|Failed' phase "$1"; }

at_gate_or_ended() { prints "^GATE $2" kubectl logs "$1-driver" || has_ended "$1"; }

# reach_gate APP GATE, open_gate APP GATE: see jobs/Gate.java.
reach_gate() {
    wait_for "$1 to reach its gate '$2'" at_gate_or_ended "$1" "$2"
    ! has_ended "$1" || fail "$1 ended before its gate '$2'"
}

open_gate() { kubectl exec "$1-driver" -- touch "/tmp/$2"; }

# submit APP CPU_PER_POD SPARK_SUBMIT_ARGUMENT...
submit() {
    local app=$1 cpu=$2
    shift 2
    JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' "$SPARK_HOME/bin/spark-submit" \
        --master k8s://https://127.0.0.1:443 --deploy-mode cluster --name "$app" \
        --conf "spark.kubernetes.driver.pod.name=$app-driver" \
        --conf spark.kubernetes.container.image=spark:4.0.1 \
        --conf spark.kubernetes.authenticate.driver.serviceAccountName=spark \
        --conf spark.kubernetes.submission.waitAppCompletion=false --conf spark.ui.enabled=false \
        --conf spark.driver.memory=512m --conf "spark.kubernetes.driver.request.cores=$cpu" \
        --conf spark.executor.memory=512m --conf "spark.kubernetes.executor.request.cores=$cpu" \
        "$@" &>"$LOGS/submit-$app.log" || fail "spark-submit of $app"
}

# expect_waiting APP REASON
expect_waiting() {
    wait_for "$1 to be $2" prints "^$2:" why_pending "$1"
    say "ok: $1 is $(why_pending "$1")"
}

# expect_result APP RESULT
expect_result() {
    local result
    wait_for "$1 to end" has_ended "$1"
    [[ $(phase "$1") == Succeeded ]] || fail "$1 failed"
    result=$(kubectl logs "$1-driver" | sed -n 's/^RESULT //p')
    [[ $result == "$2" ]] || fail "$1 gave '$result', not '$2'"
    say "ok: $1 gave $result"
}

install_muster() {
    say "installing Muster"
    sed 's/replicas: 2/replicas: 1/' manifests/muster.yaml | quietly kubectl apply -f -
    quietly kubectl create serviceaccount spark
    quietly kubectl create rolebinding spark --clusterrole edit --serviceaccount default:spark
    quietly kubectl -n muster wait --for condition=Available --timeout 600s deployments --all
    wait_for "the webhook" prints 'schedulerName: muster' \
        kubectl run probe --image probe --annotations muster.dev/schedule=true --dry-run=server -o yaml
    kubectl get --raw '/api/v1/namespaces/default/pods?watch=true&resourceVersion=0' >"$LOGS/pods.jsonl" &
}

# Each application needs all the free CPU, so the kubelet refuses any executor that comes before its placeholder has gone.
check_gangs() {
    local used cpu
    say "two applications that each fill the node"
    used=$(kubectl describe node realnode | awk '$1 == "cpu" && $2 ~ /m$/ { print $2 + 0 }')
    cpu=$(((2000 - used) / 3))m
    submit first "$cpu" --conf "$ANNOTATION" --class Sum local:///opt/spark/jobs.jar finish
    wait_for "first to start" prints 'Running|Failed' phase first
    submit second "$cpu" --conf "$ANNOTATION" --class Sum local:///opt/spark/jobs.jar
    reach_gate first finish
    expect_waiting second Unschedulable
    open_gate first finish
    expect_result first "sum 4950"
    expect_result second "sum 4950"
}

install_block_service() {
    local key namespace
    key=$(openssl rand -hex 24)
    quietly kubectl apply -k manifests/block-service
    for namespace in muster-blocks default; do
        quietly kubectl -n "$namespace" create secret generic block-service \
            --from-literal "key=$key" --from-literal "key-base64=$(printf %s "$key" | base64)"
    done
    quietly kubectl -n muster-blocks rollout status daemonset/block-service --timeout 600s
}

# With no cache of local directories, a new executor cannot read an old one's blocks straight from the disk.
# The driver does not wait for its executors, or the first could idle out before it has a task.
submit_persist() {
    submit "$1" 400m "${@:2}" --conf spark.storage.localDiskByExecutors.cacheSize=0 \
        --conf spark.scheduler.minRegisteredResourcesRatio=0 \
        --conf spark.dynamicAllocation.initialExecutors=2 --conf spark.dynamicAllocation.maxExecutors=2 \
        --conf spark.dynamicAllocation.executorIdleTimeout=5s --class Persist local:///opt/spark/jobs.jar
}

lose_executors() {
    reach_gate "$1" persist
    open_gate "$1" persist
    reach_gate "$1" read
    wait_for "the executors of $1 to go" has_no_executors "$1"
}

check_blocks() {
    say "persisted blocks, with the block service"
    install_block_service
    # Room for three pods: a driver and its two executors, or that driver and an application of two.
    quietly kubectl annotate namespace default 'yunikorn.apache.org/namespace.quota={"cpu":"1200m"}'
    submit_persist with --properties-file examples/spark/block-service.conf
    wait_for "with to start" prints 'Running|Failed' phase with
    submit between 400m --conf "$ANNOTATION" --conf spark.executor.instances=1 --class Sum local:///opt/spark/jobs.jar
    reach_gate with persist
    expect_waiting between Queued
    lose_executors with
    expect_result between "sum 4950"
    open_gate with read
    expect_result with "sum 4950 after 100 computations"

    say "persisted blocks, without the block service"
    submit_persist without --conf "$ANNOTATION" --conf spark.dynamicAllocation.enabled=true \
        --conf spark.dynamicAllocation.cachedExecutorIdleTimeout=5s
    lose_executors without
    open_gate without read
    expect_result without "sum 4950 after 200 computations"
}

check_history() {
    "$PYTHON" "$HERE/history.py" "$LOGS/pods.jsonl"
    say "ok: executors took their placeholders' room, applications took turns, and the kubelet refused no pod"
}

# Persisted blocks are written on node-2, and read from node-3 once their executors have gone.

# The driver does not wait for its executors, or the first could idle out before it has a task.
PERSIST=(--conf spark.kubernetes.executor.node.selector.executors=here
    --conf spark.scheduler.minRegisteredResourcesRatio=0
    --conf spark.dynamicAllocation.initialExecutors=2 --conf spark.dynamicAllocation.maxExecutors=2
    --conf spark.dynamicAllocation.executorIdleTimeout=5s --class Persist "$JOBS")

send_executors_to() {
    quietly kubectl label nodes --all executors-
    quietly kubectl label node "$1" executors=here
}

lose_executors() {
    reach_gate "$1" persist
    open_gate "$1" persist
    reach_gate "$1" read
    wait_for "the executors of $1 to go" has_no_executors "$1"
}

# expect_computations APP COUNT
expect_computations() {
    send_executors_to node-3
    open_gate "$1" read
    expect_result "$1" "sum 4950 after $2 computations"
    send_executors_to node-2
}

# run_pod NAME COMMAND...: with the namespace's settings in its working directory, and its secret.
run_pod() {
    local name=$1
    shift
    jq -n --arg name "$name" '{apiVersion: "v1", kind: "Pod",
        metadata: {name: $name, annotations: {"muster.dev/schedule": "true"}},
        spec: {serviceAccountName: "spark", restartPolicy: "Never",
            containers: [{name: "main", image: "spark:4.0.1", command: $ARGS.positional,
                env: [{name: "POD_IP", valueFrom: {fieldRef: {fieldPath: "status.podIP"}}}],
                resources: {requests: {cpu: "400m"}}, workingDir: "/settings",
                volumeMounts: [{name: "settings", mountPath: "/settings"}, {name: "key", mountPath: "/etc/block-service"}]}],
            volumes: [{name: "settings", configMap: {name: "muster-block-service"}},
                {name: "key", secret: {secretName: "muster-block-service"}}]}}' --args -- "$@" |
        quietly kubectl create -f -
}

service_port() { kubectl -n muster-block-service get daemonset "blocks-$1" -o 'jsonpath={..containerPort}'; }

# expect_blocks FROM_NAMESPACE SERVICE_OF COUNT BLOCKS...: asks node-2 directly, with the namespace's own secret.
expect_blocks() {
    local app=$1-asks-$2
    use_namespace "$1"
    run_pod "$app-driver" java -cp '/opt/spark/jobs.jar:/opt/spark/jars/*' Fetch 10.250.2.2 "$(service_port "$2")" "${@:4}"
    expect_result "$app" "$3 blocks"
}

check_cluster_mode() {
    local blocks
    say "persisted blocks, in cluster mode"
    # Room for three pods: a driver and its two executors, or that driver and an application of two.
    quietly kubectl annotate namespace etl 'yunikorn.apache.org/namespace.quota={"cpu":"1200m"}'
    kubectl get configmap muster-block-service -o 'jsonpath={.data.spark\.conf}' >spark.conf
    kubectl get configmap muster-block-service -o 'jsonpath={.data.executor\.yaml}' >executor.yaml
    submit with 400m --properties-file spark.conf "${PERSIST[@]}"
    wait_for "with to start" prints 'Running|Failed' phase with
    submit between 400m --conf "$ANNOTATION" --conf spark.executor.instances=1 --class Sum "$JOBS"
    reach_gate with persist
    expect_waiting between Queued
    lose_executors with
    expect_result between "sum 4950"

    read -ra blocks < <(kubectl logs with-driver | sed -n 's/^BLOCKS //p')
    expect_blocks other etl 0 "${blocks[@]}"
    expect_blocks other other 0 "${blocks[@]}"
    expect_blocks etl etl 10 "${blocks[@]}"
    expect_computations with 100
    "$PYTHON" "$HERE/history.py" blocks "$LOGS/pods-etl.jsonl"
}

check_client_mode() {
    local options
    say "persisted blocks, in client mode"
    spark_options client 400m
    run_pod client-driver /opt/spark/bin/spark-submit "${options[@]}" --properties-file spark.conf \
        --conf 'spark.driver.host=$(POD_IP)' "${PERSIST[@]}"
    lose_executors client
    expect_computations client 100
}

service_log() { kubectl -n muster-block-service logs -l app.kubernetes.io/instance=etl -c service --tail -1; }

check_blocks() {
    local name
    add_nodes 2 3
    use_namespace other
    use_namespace etl
    install_chart --set blockService.namespaces.etl=true,blockService.namespaces.other=true
    for name in etl other; do
        quietly kubectl -n muster-block-service rollout status "daemonset/blocks-$name" --timeout 600s
    done
    send_executors_to node-2
    check_cluster_mode
    check_client_mode

    say "persisted blocks, without the block service"
    submit without 400m --conf "$ANNOTATION" --conf spark.dynamicAllocation.enabled=true \
        --conf spark.dynamicAllocation.cachedExecutorIdleTimeout=5s "${PERSIST[@]}"
    lose_executors without
    expect_computations without 200

    wait_for "the service to forget" prints 'executors still known: 0' service_log
    say "ok: the service forgets executors once their blocks are deleted"
    install_chart --set blockService.namespaces.etl=false
}

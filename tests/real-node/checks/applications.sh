# Spark applications, handled as a user would: with kubectl and spark-submit, in the current namespace.

ANNOTATION=spark.kubernetes.driver.annotation.muster.dev/schedule=true
JOBS=local:///opt/spark/jobs.jar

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

# use_namespace NAME: makes it if need be.
use_namespace() {
    NAMESPACE=$1
    quietly kubectl config set-context --current --namespace "$1"
    if kubectl get serviceaccount spark &>/dev/null; then return; fi
    quietly kubectl create namespace "$1"
    quietly kubectl create serviceaccount spark
    quietly kubectl create rolebinding spark --clusterrole edit --serviceaccount "$1:spark"
    kubectl get --raw "/api/v1/namespaces/$1/pods?watch=true&resourceVersion=0" >"$LOGS/pods-$1.jsonl" &
}

# spark_options APP CPU_PER_POD: sets `options`.
spark_options() {
    options=(--master "k8s://https://$CONTROL_PLANE_IP:443" --name "$1"
        --conf "spark.kubernetes.namespace=$NAMESPACE" --conf "spark.kubernetes.driver.pod.name=$1-driver"
        --conf spark.kubernetes.container.image=spark:4.0.1
        --conf spark.kubernetes.authenticate.driver.serviceAccountName=spark
        --conf spark.kubernetes.submission.waitAppCompletion=false
        --conf spark.driver.memory=512m --conf "spark.kubernetes.driver.request.cores=$2"
        --conf spark.executor.memory=512m --conf "spark.kubernetes.executor.request.cores=$2")
}

# submit APP CPU_PER_POD SPARK_SUBMIT_ARGUMENT...
submit() {
    local options
    spark_options "$1" "$2"
    JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' "$SPARK_HOME/bin/spark-submit" \
        --deploy-mode cluster "${options[@]}" "${@:3}" &>"$LOGS/submit-$1.log" || fail "spark-submit of $1"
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

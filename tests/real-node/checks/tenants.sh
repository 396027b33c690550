# The commands, which reach the scheduler's pod through the API server and the webhook.

# as_tenant ARGUMENT...: as someone who may only list the pods of the current namespace.
as_tenant() { KUBECONFIG=$STATE/tenant.kubeconfig muster "$@" --namespace "$NAMESPACE"; }

add_tenant() {
    quietly kubectl create serviceaccount tenant
    quietly kubectl create role tenant --verb list --resource pods
    quietly kubectl create rolebinding tenant --role tenant --serviceaccount "$NAMESPACE:tenant"
    kubectl config view --minify --flatten -o json |
        jq --arg token "$(kubectl create token tenant)" '.users[0].user = {token: $token}' >"$STATE/tenant.kubeconfig"
}

# expect_answer PATTERN COMMAND...
expect_answer() {
    wait_for "'${*:2}' to say '$1'" prints "$@"
    say "ok: '${*:2}' says: $("${@:2}" | grep -m 1 -E "$1")"
}

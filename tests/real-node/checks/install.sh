# The release, installed as a user would.

muster() { "$RELEASE"/muster-[0-9]*-linux-x86_64 "$@"; }

# install_chart HELM_ARGUMENT...
install_chart() {
    quietly helm upgrade --install muster "$RELEASE"/muster-*.tgz --namespace muster --create-namespace \
        --set scheduler.replicas=1,webhook.replicas=1 "$@"
}

install_muster() {
    say "installing Muster"
    install_chart
    quietly kubectl -n muster wait --for condition=Available --timeout 600s deployments --all
    wait_for "muster doctor to pass" muster doctor
    say "ok: muster doctor finds nothing wrong"
}

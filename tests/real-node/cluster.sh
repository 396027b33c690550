# Started by `run` in new namespaces: boots the cluster and runs the named checks. Its exit ends the cluster.
set -euo pipefail
source "$HERE/report.sh"
source "$HERE/isolation.sh"
for checks in "$HERE"/checks/*.sh; do source "$checks"; done

STATE=$WORK/control-plane
API_SERVICE_IP=10.96.0.1
export CONTROL_PLANE_IP=10.250.0.1 HOME=$STATE KUBECONFIG=$STATE/admin.conf
# The process that holds each node's namespaces, by number.
nodes=()

# With the API server on port 443 of its Service's address, pods reach it without kube-proxy. There is no route out.
isolate_network() {
    hostname control-plane
    printf '127.0.0.1 localhost\n%s control-plane\n' "$CONTROL_PLANE_IP" >hosts
    echo "nameserver $CONTROL_PLANE_IP" >resolv.conf
    mount --bind hosts /etc/hosts
    mount --bind resolv.conf /etc/resolv.conf
    ip link set lo up
    ip address add "$CONTROL_PLANE_IP/32" dev lo
    ip address add "$API_SERVICE_IP/32" dev lo
    # This setting belongs to the network namespace.
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

start_control_plane() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens
    openssl genrsa -out accounts.key 2048
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=realnode -keyout tls.key -out tls.crt \
        -addext "subjectAltName=IP:127.0.0.1,IP:$CONTROL_PLANE_IP,IP:$API_SERVICE_IP,DNS:kubernetes.default.svc" \
        -addext basicConstraints=critical,CA:FALSE 2>"$LOGS/openssl.log"
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: node, user: admin}}]
clusters: [{name: node, cluster: {server: "https://$CONTROL_PLANE_IP:443", certificate-authority: $STATE/tls.crt}}]
users: [{name: admin, user: {token: "$token"}}]
END
    start etcd etcd --data-dir etcd
    # WatchList needs a newer etcd. Aggregator routing calls the webhook at its pod's address, not its Service's.
    start kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 \
        --advertise-address "$CONTROL_PLANE_IP" --service-cluster-ip-range 10.96.0.0/16 \
        --tls-cert-file tls.crt --tls-private-key-file tls.key --cert-dir certs \
        --token-auth-file tokens --authorization-mode RBAC --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --kubelet-preferred-address-types InternalIP --feature-gates WatchList=false --enable-aggregator-routing
    start dns "$PYTHON" "$HERE/dns.py" "$CONTROL_PLANE_IP" tls.crt "$token"
    wait_for "the API server" kubectl get --raw /readyz
    start kube-controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
        --secure-port 0 --root-ca-file tls.crt --service-account-private-key-file accounts.key \
        --flex-volume-plugin-dir "$STATE/volume-plugins"
    start kube-scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

become_node() {
    local hierarchy
    for hierarchy in /sys/fs/cgroup/*; do
        make_cgroup "$hierarchy/node-$1"
        echo "$BASHPID" >"$hierarchy/node-$1/cgroup.procs"
    done
    exec "${ISOLATED[@]}" "$HERE/node.sh" "$1"
}

has_own_network() { [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]; }

# add_nodes NUMBER...: those that are there already stay.
add_nodes() {
    local number
    for number; do
        [[ -z ${nodes[number]:-} ]] || continue
        say "starting node-$number"
        start "node-$number" become_node "$number"
        nodes[number]=$!
        wait_for "the namespaces of node-$number" has_own_network $!
        ip link add "node-$number" type veth peer name uplink netns $!
        ip address add "10.250.$number.1/24" dev "node-$number"
        ip link set "node-$number" up
        ip route add "10.244.$number.0/24" via "10.250.$number.2"
    done
    for number; do wait_for "node-$number" kubectl wait --for condition=Ready "node/node-$number"; done
}

# As a cloud takes a spot node back: its processes die, and then its Node and pods are deleted.
lose_node() {
    disown "${nodes[$1]}"
    kill -KILL "${nodes[$1]}"
    quietly kubectl delete node "node-$1"
    quietly kubectl delete pods --all-namespaces --field-selector "spec.nodeName=node-$1" --force 2>/dev/null
}

save_logs() { kubectl get pods,events --all-namespaces -o wide --request-timeout 20s &>"$LOGS/cluster.log" || true; }

isolate_files
mkdir "$STATE"
cd "$STATE"
isolate_network
trap save_logs EXIT
start_control_plane
add_nodes 1
install_muster
for check; do "check_${check//-/_}"; done

# Started by `run` inside the new namespaces: boots the node and runs the checks. Its exit ends the node.
set -euo pipefail
source "$HERE/report.sh"
source "$HERE/checks.sh"
# This script mounts over system directories, which is safe only in namespaces of its own.
[[ $PPID == 1 && $(</proc/1/comm) == tini-static ]] || fail "start this with tests/real-node/run"

STATE=/run/node
NODE_IP=10.250.0.1
API_SERVICE_IP=10.96.0.1
export HOME=$STATE KUBECONFIG=$STATE/admin.conf

isolate_files() {
    local directory id controllers options setting
    mount --make-rprivate /
    mount --make-rshared /
    # The kubelet and CNI have fixed paths in these.
    for directory in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs "$directory"; done
    mkdir -p "$STATE"/{cni,sysctl}
    cd "$STATE"

    # Mounted afresh, each hierarchy has the node's cgroup as its root.
    mount -t sysfs sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while IFS=: read -r id controllers _; do
        ((id != 0)) || continue
        directory=/sys/fs/cgroup/${controllers#name=}
        options=${controllers/#name=/none,name=}
        mkdir "$directory"
        mount -t cgroup -o "$options" cgroup "$directory"
    done </proc/self/cgroup

    # The kubelet insists on these host-wide values. It reads them from plain files, and never writes them.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"sysctl/${setting##*/}"
        mount --bind "sysctl/${setting##*/}" "/proc/sys/${setting%=*}"
    done
}

# With the API server on port 443 of its Service's address, pods reach it without kube-proxy. There is no route out.
isolate_network() {
    hostname realnode
    printf '127.0.0.1 localhost\n%s realnode\n' "$NODE_IP" >hosts
    echo "nameserver $NODE_IP" >resolv.conf
    mount --bind hosts /etc/hosts
    mount --bind resolv.conf /etc/resolv.conf
    ip link set lo up
    ip address add "$NODE_IP/32" dev lo
    ip address add "$API_SERVICE_IP/32" dev lo
    cat >cni/10-pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipMasq": false, "ipam": {
  "type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "$NODE_IP/32"}, {"dst": "$API_SERVICE_IP/32"}]}}]}
END
}

# start NAME COMMAND...
start() { "${@:2}" &>"$LOGS/$1.log" & }

start_control_plane() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens
    openssl genrsa -out accounts.key 2048
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=realnode -keyout tls.key -out tls.crt \
        -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:kubernetes.default.svc" \
        -addext basicConstraints=critical,CA:FALSE 2>"$LOGS/openssl.log"
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: node, user: admin}}]
clusters: [{name: node, cluster: {server: "https://127.0.0.1:443", certificate-authority: $STATE/tls.crt}}]
users: [{name: admin, user: {token: "$token"}}]
END
    start etcd etcd --data-dir etcd
    # WatchList needs a newer etcd. Aggregator routing calls the webhook at its pod's address, not its Service's.
    start kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 \
        --advertise-address "$NODE_IP" --service-cluster-ip-range 10.96.0.0/16 \
        --tls-cert-file tls.crt --tls-private-key-file tls.key --cert-dir certs \
        --token-auth-file tokens --authorization-mode RBAC --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --kubelet-preferred-address-types InternalIP --feature-gates WatchList=false --enable-aggregator-routing
    start dns "$PYTHON" "$HERE/dns.py" "$NODE_IP" tls.crt "$token"
    wait_for "the API server" kubectl get --raw /readyz
    start kube-controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
        --secure-port 0 --root-ca-file tls.crt --service-account-private-key-file accounts.key \
        --flex-volume-plugin-dir "$STATE/volume-plugins"
    start kube-scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

start_containerd() {
    local image
    cat >containerd.toml <<END
version = 2
root = "$WORK/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$STATE/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10.1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$DEBS/usr/lib/cni"
conf_dir = "$STATE/cni"
END
    start containerd containerd --config containerd.toml
    wait_for containerd ctr version
    for image in "$WORK"/*.tar; do ctr -n k8s.io images import "$image" >>"$LOGS/images.log"; done
}

start_kubelet() {
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
oomScoreAdj: 0
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
resolvConf: ""
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
volumePluginDir: $STATE/volume-plugins
# The node offers 2 CPUs on any host.
systemReserved: {cpu: "$(($(getconf _NPROCESSORS_ONLN) - 2))"}
# A collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
# Nothing outside the network namespace can reach the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
    start kubelet kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$NODE_IP"
    wait_for "the node" kubectl wait --for condition=Ready node/realnode
}

save_logs() {
    kubectl get pods,events --all-namespaces -o wide --request-timeout 20s &>"$LOGS/cluster.log" || true
    cp -r /var/log/pods "$LOGS" || true
}

say "starting the node"
isolate_files
isolate_network
trap save_logs EXIT
start_control_plane
start_containerd
start_kubelet

# The block service's settings name their template from the repository's root.
cd "$HERE/../.."
install_muster
check_gangs
check_blocks
check_history

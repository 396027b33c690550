# One node, started by cluster.sh in namespaces of its own: node.sh NUMBER. Its exit ends the node.
set -euo pipefail
source "$HERE/report.sh"
source "$HERE/isolation.sh"

NAME=node-$1
NODE_IP=10.250.$1.2
GATEWAY=10.250.$1.1
PODS=10.244.$1.0/24
OWN=$WORK/$NAME
LOGS=$LOGS/$NAME

# The kubelet insists on these host-wide values. It reads them from plain files, and never writes them.
pretend_sysctls() {
    local setting
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"sysctl/${setting##*/}"
        mount --bind "sysctl/${setting##*/}" "/proc/sys/${setting%=*}"
    done
}

join_network() {
    hostname "$NAME"
    printf '127.0.0.1 localhost\n%s %s\n' "$NODE_IP" "$NAME" >hosts
    mount --bind hosts /etc/hosts
    ip link set lo up
    wait_for "the link of $NAME" ip link show uplink
    ip address add "$NODE_IP/24" dev uplink
    ip link set uplink up
    ip route add default via "$GATEWAY"
    cat >cni/10-pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipMasq": false,
  "ipam": {"type": "host-local", "subnet": "$PODS", "routes": [{"dst": "10.0.0.0/8"}]}}]}
END
}

start_containerd() {
    local image
    cat >containerd.toml <<END
version = 2
root = "$OWN/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$OWN/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10.1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$DEBS/usr/lib/cni"
conf_dir = "$OWN/cni"
END
    start containerd containerd --config containerd.toml
    wait_for containerd ctr version
    for image in "$WORK"/*.tar; do ctr -n k8s.io images import "$image" >>"$LOGS/images.log"; done
}

run_kubelet() {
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
clusterDNS: [$CONTROL_PLANE_IP]
clusterDomain: cluster.local
volumePluginDir: $OWN/volume-plugins
# The node offers 2 CPUs on any host.
systemReserved: {cpu: "$(($(getconf _NPROCESSORS_ONLN) - 2))"}
# A collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
# Nothing outside the cluster's network can reach the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
    kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$NODE_IP" &>"$LOGS/kubelet.log"
}

isolate_files
mkdir -p "$OWN"/{cni,sysctl} "$LOGS/pods" /var/log/pods
cd "$OWN"
mount --bind "$LOGS/pods" /var/log/pods
# Executors' scratch space. The third node's is all but full.
install -d -m 1777 /var/lib/scratch
if [[ $NAME == node-3 ]]; then mount -t tmpfs -o size=256k tmpfs /var/lib/scratch; fi
pretend_sysctls
join_network
start_containerd
run_kubelet

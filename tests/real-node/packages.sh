# Installs packages into the cache. Nothing is installed on the host, and no service is started.

DEBS=$CACHE/debs
KUBERNETES=$CACHE/kubernetes-1.34.3
HELM=$CACHE/helm-4.2.0
PYSPARK=$CACHE/pyspark-4.0.1
SPARK_HOME=$PYSPARK/pyspark

unpack_debs() (
    cd "$WORK"
    apt-get download containerd runc containernetworking-plugins busybox-static tini
    for deb in *.deb; do dpkg -x "$deb" "$DEBS"; done
)

# install_once DIRECTORY COMMAND...: an interrupted install starts afresh.
install_once() {
    local directory=$1
    shift
    if [[ -e $directory/.complete ]]; then return; fi
    say "installing into $directory"
    rm -rf "$directory"
    "$@" >>"$LOGS/packages.log"
    touch "$directory/.complete"
}

install_packages() {
    install_once "$DEBS" unpack_debs
    install_once "$KUBERNETES" micromamba create --yes --prefix "$KUBERNETES" \
        --override-channels --channel conda-forge "kubernetes=${KUBERNETES##*-}" etcd
    install_once "$HELM" micromamba create --yes --prefix "$HELM" \
        --override-channels --channel conda-forge "kubernetes-helm=${HELM##*-}"
    install_once "$PYSPARK" pip install --no-deps --no-compile --target "$PYSPARK" "pyspark==${PYSPARK##*-}"
}

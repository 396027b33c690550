# Makes the three images as archives for `ctr images import`, since the node can reach no registry.

# copy_libraries ROOT PROGRAM...: the host's shared libraries that the programs load.
copy_libraries() {
    local root=$1
    shift
    ldd "$@" | awk -v jdk="$JAVA_HOME/" '/\(0x/ && $(NF-1) ~ /^\// && index($(NF-1), jdk) != 1 { print $(NF-1) }' |
        sort -u | xargs -r cp --dereference --parents --target-directory "$root"
}

# archive ROOT TAG USER ENTRYPOINT_JSON [VARIABLE=VALUE...]
archive() {
    local root=$1 tag=$2 user=$3 entrypoint=$4 parts=$1.parts digest
    shift 4
    mkdir "$parts"
    install -d -m 1777 "$root/tmp"
    tar --hard-dereference --mode a+rX -C "$root" -cf "$parts/layer.tar" .
    digest=$(openssl dgst -sha256 -r "$parts/layer.tar")
    jq -n --arg user "$user" --argjson entrypoint "$entrypoint" --arg layer "sha256:${digest%% *}" '{
        architecture: "amd64", os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
        config: {User: $user, Entrypoint: $entrypoint, Env: $ARGS.positional, WorkingDir: "/tmp"}
    }' --args "$@" >"$parts/config.json"
    jq -n --arg tag "$tag" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >"$parts/manifest.json"
    tar -C "$parts" -cf "$root.tar" manifest.json config.json layer.tar
    rm -r "$root" "$parts"
}

# Stands in for the pause image, in every pod's sandbox and in placeholders.
pause_image() {
    local root=$WORK/pause
    install -D -t "$root" "$DEBS/bin/busybox" "$DEBS/usr/bin/tini-static"
    archive "$root" registry.k8s.io/pause:3.10.1 65535 '["/tini-static", "--", "/busybox", "sleep", "365d"]'
}

# Stands in for the Rust image. The host's compilers are mounted into it.
rust_image() {
    local container root=$WORK/rust directory
    install -d -m 1777 "$root/tmp"
    for directory in bin lib lib64; do ln -s "usr/$directory" "$root/$directory"; done
    container=$(buildah from scratch)
    buildah copy --quiet "$container" "$root" /
    buildah config --env PATH=/opt/rust/bin:/usr/bin --env CARGO_HOME=/opt/cargo --env CARGO_NET_OFFLINE=true "$container"
    buildah commit --quiet --rm "$container" localhost/rust >/dev/null
}

# Compiled crates are kept in the cache.
make_release() (
    export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$WORK/storage.conf
    printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$WORK/storage" "$WORK/run" >"$CONTAINERS_STORAGE_CONF"
    rust_image
    cd "$HERE/../.."
    cargo fetch --locked
    mkdir -p "$CACHE/target"
    rm -rf "$RELEASE"
    DIST=$RELEASE HELM=$HELM/bin/helm ./release.sh --pull-never --build-arg RUST_IMAGE=localhost/rust \
        -v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro -v "$(rustc --print sysroot):/opt/rust:ro" \
        -v "${CARGO_HOME:-$HOME/.cargo}/registry:/opt/cargo/registry" -v "$CACHE/target:/src/target"
)

spark_image() {
    local root=$WORK/spark applet
    install -D -t "$root/bin" "$DEBS/bin/busybox" /bin/bash "$DEBS/usr/bin/tini-static"
    for applet in $("$root/bin/busybox" --list); do
        [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"
    done
    mkdir -p "$root"/{etc,usr/bin,opt/java,opt/spark}
    ln -s /bin/env "$root/usr/bin/env"
    printf 'root:x:0:0::/tmp:/bin/sh\nspark:x:185:185::/tmp:/bin/sh\n' >"$root/etc/passwd"
    chmod a+w "$root/etc/passwd"

    # Debian's JDK has links into /etc, and some that lead nowhere.
    (cd "$JAVA_HOME" && find -L bin conf lib -type f -exec cp --dereference --parents -t "$root/opt/java" {} +)
    copy_libraries "$root" /bin/bash "$JAVA_HOME"/lib/{server/libjvm,libnet,libnio,libzip}.so
    # Native libraries inside Spark's jars, such as RocksDB's, load these.
    cp --dereference --parents /lib/x86_64-linux-gnu/lib{dl.so.2,pthread.so.0,rt.so.1} "$root"

    cp -r --link "$SPARK_HOME"/{bin,jars} "$root/opt/spark"
    touch "$root/opt/spark/RELEASE"
    install "$HERE/spark-entrypoint.sh" "$root/opt/entrypoint.sh"
    javac -proc:none -cp "$SPARK_HOME/jars/*" -d "$WORK/classes" "$HERE"/jobs/*.java
    "$JAVA_HOME/bin/jar" cf "$root/opt/spark/jobs.jar" -C "$WORK/classes" .
    archive "$root" "docker.io/library/spark:${PYSPARK##*-}" 185 '["/opt/entrypoint.sh"]' \
        PATH=/opt/java/bin:/usr/bin:/bin JAVA_HOME=/opt/java SPARK_HOME=/opt/spark \
        'JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote'
}

build_images() {
    say "making the images"
    JAVA_HOME=$(realpath "$(command -v javac)")
    JAVA_HOME=${JAVA_HOME%/bin/javac}
    pause_image
    if [[ -z ${MUSTER_RELEASE:-} ]]; then
        say "making a release"
        make_release &>"$LOGS/release.log"
    fi
    (cd "$RELEASE" && sha256sum --check --quiet SHA256SUMS)
    cp "$RELEASE"/muster-image-*.tar "$WORK/muster.tar"
    spark_image
}

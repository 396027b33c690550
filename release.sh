#!/usr/bin/env bash
# Makes a release in dist/: the image, the packaged chart, the command and their checksums.
# Arguments go to `buildah build`. IMAGE is the repository that the chart is to pull from.
set -euo pipefail
cd "$(dirname "$0")"

helm=${HELM:-helm}
for program in buildah "$helm" sha256sum; do
    command -v "$program" >/dev/null || { echo "error: a release needs $program" >&2; exit 1; }
done
version=$(awk -F '"' '/^version = / { print $2; exit }' Cargo.toml)
repository=${IMAGE:-docker.io/library/muster}
platform=linux-$(uname -m)
dist=${DIST:-dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/made"

buildah build --tag "$repository:$version" --output "$work/root" "$@" .
buildah push --quiet "$repository:$version" \
    "docker-archive:$work/made/muster-image-$version-$platform.tar:$repository:$version"
install "$work/root/usr/local/bin/muster" "$work/made/muster-$version-$platform"

cp -r manifests/chart "$work/chart"
[[ -z ${IMAGE:-} ]] || sed -i "s|^  repository: muster$|  repository: $repository|" "$work/chart/values.yaml"
"$helm" package "$work/chart" --version "$version" --app-version "$version" --destination "$work/made" >/dev/null

(cd "$work/made" && sha256sum muster-* >SHA256SUMS)
mkdir -p "$dist"
cp "$work/made"/* "$dist"
cat "$dist/SHA256SUMS"

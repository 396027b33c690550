#!/usr/bin/env bash
# Prints the chart as plain YAML. Arguments go to helm: render.sh --set image.repository=...
set -euo pipefail

echo "# Rendered from manifests/chart: manifests/render.sh > manifests/muster.yaml"
"${HELM:-helm}" template muster "$(dirname "$0")/chart" \
    --namespace muster --no-hooks --set createNamespace=true "$@"

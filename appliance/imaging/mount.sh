# Inside `buildah unshare`: mount the image $1 at $root for the script that follows.
set -eu
image=$1
container=$(buildah from --quiet --pull-never "$image")
trap 'buildah rm "$container" >/dev/null' EXIT
trap 'exit 1' TERM
root=$(buildah mount "$container")

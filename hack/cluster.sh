#!/usr/bin/env bash
# Runs a one-node Kubernetes cluster in private Linux namespaces, with no link to the machine's network. It needs root.
#   cluster.sh check               prints why this machine cannot run the cluster, if it cannot
#   cluster.sh up | down           starts or removes the cluster
#   cluster.sh import IMAGE.tar    imports an image into the node
#   cluster.sh exec COMMAND...     runs a command in the cluster's network namespace (kubectl, helm, tests)
#   cluster.sh enter COMMAND...    runs a command in all of the cluster's namespaces (ctr, ps)
#   cluster.sh with COMMAND...     runs up, import (of the image from hack/image.sh) and exec, and then always down
set -euo pipefail
SELF=$(readlink -f "$0")
# shellcheck source=hack/env.sh
. "$(dirname "$SELF")/env.sh"
STATE_DIR=$LAKEWARDEN_CACHE/cluster
CGROUP_NAME=lakewarden-cluster
NODE_IP=10.200.0.1
POD_CIDR=10.201.0.0/24
SERVICE_CIDR=10.202.0.0/24
API_SERVICE_IP=10.202.0.1
CGROUP_CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids systemd"
export KUBECONFIG=$STATE_DIR/admin.conf
export KUBECACHEDIR=$STATE_DIR/kubecache
export LAKEWARDEN_NODE_IP=$NODE_IP
export HELM_CACHE_HOME=$STATE_DIR/helm
export HELM_CONFIG_HOME=$STATE_DIR/helm
export HELM_DATA_HOME=$STATE_DIR/helm

log_step() { printf '[%5.1fs] %s\n' "$(awk "BEGIN{print $EPOCHREALTIME-$CLUSTER_START_TIME}")" "$*"; }

# wait_for DESCRIPTION COMMAND...: repeats the command until it succeeds, for at most 90 seconds.
wait_for() {
  local description=$1
  local deadline=$((SECONDS+90))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS<deadline)) || { echo "Timed out waiting for: $description. See $STATE_DIR/log." >&2; return 1; }
    sleep .25
  done
  log_step "$description"
}

# Prints the process id of the cluster's init process. Fails if that id belongs to a different process.
init_pid() {
  local pid
  pid=$(cat "$STATE_DIR/pid" 2>/dev/null) && grep -qa "cluster.sh._init" "/proc/$pid/cmdline" 2>/dev/null && echo "$pid"
}

in_network() { nsenter -t "$(init_pid)" -n env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "$@"; }

enter() { nsenter -t "$(init_pid)" -n -m -p -u -i -C --wdns="$PWD" "$@"; }

create_certificates() (
  mkdir -p "$STATE_DIR/pki"
  cd "$STATE_DIR/pki"
  create_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1.key"; }
  # create_certificate NAME SUBJECT [ALTERNATIVE_NAMES]
  create_certificate() {
    create_key "$1"
    openssl req -x509 -new -key "$1.key" -subj "$2" -CA ca.crt -CAkey ca.key -days 2 -out "$1.crt" \
      -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
      ${3:+-addext "subjectAltName=$3"}
  }
  create_kubeconfig() {
    create_certificate "$@"
    cat >"$STATE_DIR/$1.conf" <<E
apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
clusters: [{name: rig, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $STATE_DIR/pki/ca.crt}}]
users: [{name: rig, user: {client-certificate: $STATE_DIR/pki/$1.crt, client-key: $STATE_DIR/pki/$1.key}}]
E
  }
  create_key ca
  openssl req -x509 -new -key ca.key -subj /CN=rig-ca -days 2 -out ca.crt
  create_key sa
  create_certificate api /CN=kube-apiserver "IP:$NODE_IP,IP:$API_SERVICE_IP,IP:127.0.0.1,DNS:kubernetes.default.svc"
  create_kubeconfig admin /O=system:masters/CN=admin
  create_kubeconfig node /O=system:nodes/CN=system:node:rig "IP:$NODE_IP"
)

write_node_config() {
  mkdir -p "$STATE_DIR/cni" "$STATE_DIR/pause/fs"
  cat >"$STATE_DIR/containerd.toml" <<E
version = 2
root = "$STATE_DIR/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:rig"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "$STATE_DIR/cni"
E
  cat >"$STATE_DIR/cni/10.conflist" <<E
{"cniVersion":"0.4.0","name":"rig","plugins":[{"type":"ptp","ipam":{"type":"host-local","subnet":"$POD_CIDR","routes":[{"dst":"0.0.0.0/0"}]}}]}
E
  cat >"$STATE_DIR/kubelet.yaml" <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
protectKernelDefaults: true
oomScoreAdj: $(cat /proc/self/oom_score_adj)
authentication: {x509: {clientCAFile: $STATE_DIR/pki/ca.crt}}
tlsCertFile: $STATE_DIR/pki/node.crt
tlsPrivateKeyFile: $STATE_DIR/pki/node.key
resolvConf: ""
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
E
  echo "cluster.local:53 {
  bind $NODE_IP
  kubernetes cluster.local {
    kubeconfig $STATE_DIR/admin.conf rig
  }
}" >"$STATE_DIR/Corefile"
  # No registry is available, so the pause image is built as a docker-archive. `catatonit -P` is a static pause program.
  (
    cd "$STATE_DIR/pause"
    cp /usr/bin/catatonit fs/pause
    tar -C fs -cf layer.tar pause
    echo '{"architecture":"amd64","os":"linux","config":{"User":"65535:65535","Entrypoint":["/pause","-P"]},"rootfs":{"type":"layers","diff_ids":["sha256:'"$(sha256sum <layer.tar | cut -c-64)"'"]}}' >config.json
    echo '[{"Config":"config.json","RepoTags":["localhost/pause:rig"],"Layers":["layer.tar"]}]' >manifest.json
    tar -cf ../pause.tar manifest.json config.json layer.tar
  )
}

has_cgroup_v2() { [ -f /sys/fs/cgroup/cgroup.controllers ]; }

# Creates the cluster's cgroups, and prints the path of each.
make_cgroups() {
  if has_cgroup_v2; then
    mkdir /sys/fs/cgroup/$CGROUP_NAME
    echo /sys/fs/cgroup/$CGROUP_NAME
    return
  fi
  local controller parent cgroup setting
  # Each cgroup is a child of the one that this process is in, so the limits of that one still apply.
  for controller in $CGROUP_CONTROLLERS; do
    parent=/sys/fs/cgroup/$controller$(awk -F: -v c="$controller" '$2~"(^|,|=)"c"(,|$)"{print $3}' /proc/self/cgroup)
    cgroup=${parent%/}/$CGROUP_NAME
    mkdir -p "$cgroup"
    echo "$cgroup"
    if [ "$controller" = cpuset ]; then
      for setting in cpus mems; do cat "$parent/cpuset.$setting" >"$cgroup/cpuset.$setting"; done
    fi
  done
}

# Mounts the cgroup file systems again, so that their root is the cluster's subtree.
mount_cgroups() {
  local controller options pid
  if has_cgroup_v2; then
    mount -t sysfs sysfs /sys
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    # A cgroup that has processes cannot delegate controllers to its children, so the processes move to a child.
    mkdir /sys/fs/cgroup/init
    for pid in $(</sys/fs/cgroup/cgroup.procs); do echo "$pid" >/sys/fs/cgroup/init/cgroup.procs || true; done
    wait_for "cgroup controllers" \
      sh -c "sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control"
    return
  fi
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in $CGROUP_CONTROLLERS; do
    mkdir "/sys/fs/cgroup/$controller"
    options=$controller
    [ "$controller" != systemd ] || options=none,name=systemd
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/$controller"
  done
}

# This is process 1 of the cluster. When it exits, the kernel kills every other process in the cluster.
_init() {
  [ $$ = 1 ] || exit 1
  start_daemon() {
    local name=$1
    shift
    "$@" >"$STATE_DIR/log/$name.log" 2>&1 &
  }
  hostname rig
  # The network has no default route and no link to the machine's network.
  ip link set lo up
  ip link add node0 type bridge
  ip addr add $NODE_IP/32 dev node0
  ip link set node0 up
  ip route add $SERVICE_CIDR dev node0
  for folder in /run /var/log /var/lib; do mount -n -t tmpfs tmpfs $folder; done
  local pki=$STATE_DIR/pki
  start_daemon etcd etcd --data-dir /run/etcd --logger zap --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  start_daemon apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NODE_IP \
    --service-cluster-ip-range=$SERVICE_CIDR \
    --tls-cert-file="$pki/api.crt" --tls-private-key-file="$pki/api.key" --client-ca-file="$pki/ca.crt" \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file="$pki/sa.key" \
    --service-account-signing-key-file="$pki/sa.key" \
    --kubelet-client-certificate="$pki/admin.crt" --kubelet-client-key="$pki/admin.key" \
    --kubelet-preferred-address-types=InternalIP
  mount_cgroups
  # These sysctls apply to the whole machine, so the cluster gets them read-only.
  for folder in vm kernel fs; do mount --bind -o ro /proc/sys/$folder /proc/sys/$folder; done
  # The kubelet requires these values. It reads them from files that are mounted over the real ones.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  mount --bind /dev/null /dev/kmsg
  mount --make-rshared /
  start_daemon containerd containerd -c "$STATE_DIR/containerd.toml"
  wait_for containerd ctr --connect-timeout 1s version
  ctr -n k8s.io images import "$STATE_DIR/pause.tar"
  wait_for apiserver kubectl get --raw /readyz
  start_daemon kcm kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --service-account-private-key-file="$pki/sa.key" --root-ca-file="$pki/ca.crt" --flex-volume-plugin-dir=/run/flex
  start_daemon scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  start_daemon kubelet kubelet --config="$STATE_DIR/kubelet.yaml" --kubeconfig="$STATE_DIR/node.conf" \
    --node-ip=$NODE_IP --root-dir="$STATE_DIR/kubelet" --volume-plugin-dir=/run/flex
  start_daemon proxy kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --cluster-cidr=$POD_CIDR \
    --conntrack-max-per-core=0 --oom-score-adj="$(cat /proc/self/oom_score_adj)"
  start_daemon coredns coredns -conf "$STATE_DIR/Corefile"
  while :; do sleep 3600 & wait $! || true; done
}

node_ready() {
  [ "$(in_network kubectl get node rig \
    -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')" = True ]
}

up() {
  [ ! -e "$STATE_DIR" ] || { echo "$STATE_DIR exists. Run cluster.sh down first." >&2; exit 1; }
  mkdir -p "$STATE_DIR/log"
  create_certificates
  write_node_config
  make_cgroups >"$STATE_DIR/cgroups"
  # Under cgroup v2, the outer unshare must not remain in the cluster's root cgroup, so it is moved out again below.
  (
    while read -r cgroup; do echo $BASHPID >"$cgroup/cgroup.procs"; done <"$STATE_DIR/cgroups"
    exec setsid env -i LAKEWARDEN_CACHE="$LAKEWARDEN_CACHE" PATH="$PATH" HOME="$STATE_DIR" \
      CLUSTER_START_TIME="$CLUSTER_START_TIME" \
      unshare --pid --fork --kill-child --mount-proc --mount --net --uts --ipc --cgroup "$SELF" _init
  ) </dev/null >"$STATE_DIR/log/init.log" 2>&1 &
  wait_for "namespaces" pgrep -P $!
  pgrep -P $! >"$STATE_DIR/pid"
  if has_cgroup_v2; then echo $! >/sys/fs/cgroup/cgroup.procs; fi
  wait_for "API server ready" in_network kubectl get --raw /readyz
  wait_for "controllers running" in_network kubectl get serviceaccount/default configmap/kube-root-ca.crt
  wait_for "node Ready" node_ready
}

down() {
  local pid
  if pid=$(init_pid); then
    kill -KILL "$pid"
    wait_for "processes stopped" test ! -e "/proc/$pid"
  fi
  if [ -f "$STATE_DIR/cgroups" ]; then
    while read -r cgroup; do
      for _ in {1..50}; do
        [ -d "$cgroup" ] || break
        find "$cgroup" -depth -type d -delete 2>/dev/null || sleep .1
      done
      [ ! -d "$cgroup" ] || { echo "Cannot remove the cgroup $cgroup." >&2; exit 1; }
    done <"$STATE_DIR/cgroups"
  fi
  rm -rf --one-file-system "$STATE_DIR"
  log_step down
}

check() {
  if [ "$(uname -sm)" != "Linux x86_64" ]; then echo "it needs Linux on x86-64"
  elif [ "$(id -u)" != 0 ]; then echo "it needs root"
  elif ! command -v apt-get >/dev/null; then echo "it needs Debian or Ubuntu, for containerd and buildah"
  elif ! unshare --pid --fork --mount --net --cgroup true 2>/dev/null; then
    echo "it needs permission to create namespaces"
  elif [ ! -w /sys/fs/cgroup ] && [ ! -w /sys/fs/cgroup/memory ]; then echo "it needs writable cgroups"
  else return 0; fi
  return 1
}

import() { enter ctr -n k8s.io images import - <"$1"; }

with() {
  down
  trap down EXIT
  up
  import "$LAKEWARDEN_IMAGE_TAR"
  in_network "$@"
}

CLUSTER_START_TIME=${CLUSTER_START_TIME:-$EPOCHREALTIME}
subcommand=${1:-}
shift || true
case $subcommand in
  check|up|down|import|enter|with|_init) $subcommand "$@" ;;
  exec) in_network "$@" ;;
  *) sed -n 2,8p "$SELF"; exit 2 ;;
esac

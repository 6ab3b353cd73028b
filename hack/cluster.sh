#!/usr/bin/env bash
# A one-node Kubernetes in private namespaces, with no link to the machine's network. Needs root.
#   cluster.sh check | up | down | import IMAGE.tar | exec COMMAND... | enter COMMAND... | with COMMAND...
#   exec: in its network only (kubectl, helm, tests).  enter: in all its namespaces (ctr, ps).
#   with: up, import the image that hack/image.sh built, exec, and down whatever happens.
set -euo pipefail
SELF=$(readlink -f "$0")
# shellcheck source=hack/env.sh
. "$(dirname "$SELF")/env.sh"
S=$LAKEWARDEN_CACHE/cluster; CG=lakewarden-cluster
IP=10.200.0.1; PODS=10.201.0.0/24; SVCS=10.202.0.0/24; API_SVC=10.202.0.1
CTRLS="cpu cpuacct cpuset memory devices freezer blkio pids systemd"
export KUBECONFIG=$S/admin.conf KUBECACHEDIR=$S/kubecache LAKEWARDEN_NODE_IP=$IP
export HELM_CACHE_HOME=$S/helm HELM_CONFIG_HOME=$S/helm HELM_DATA_HOME=$S/helm

say() { printf '[%5.1fs] %s\n' "$(awk "BEGIN{print $EPOCHREALTIME-$T0}")" "$*"; }
await() { local what=$1 end=$((SECONDS+90)); shift
  until "$@" >/dev/null 2>&1; do ((SECONDS<end)) || { echo "timed out: $what; see $S/log" >&2; return 1; }; sleep .25; done; say "$what"; }
initpid() { local p; p=$(cat "$S/pid" 2>/dev/null) && grep -qa "cluster.sh._init" "/proc/$p/cmdline" 2>/dev/null && echo "$p"; }
net() { nsenter -t "$(initpid)" -n env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "$@"; }
enter() { nsenter -t "$(initpid)" -n -m -p -u -i -C --wdns="$PWD" "$@"; }

pki() (
  mkdir -p "$S/pki"; cd "$S/pki"
  key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1.key"; }
  cert() { key "$1"; openssl req -x509 -new -key "$1.key" -subj "$2" -CA ca.crt -CAkey ca.key -days 2 -out "$1.crt" \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth ${3:+-addext "subjectAltName=$3"}; }
  conf() { cert "$@"; cat >"$S/$1.conf" <<E
apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
clusters: [{name: rig, cluster: {server: "https://$IP:6443", certificate-authority: $S/pki/ca.crt}}]
users: [{name: rig, user: {client-certificate: $S/pki/$1.crt, client-key: $S/pki/$1.key}}]
E
  }
  key ca; openssl req -x509 -new -key ca.key -subj /CN=rig-ca -days 2 -out ca.crt
  key sa
  cert api /CN=kube-apiserver "IP:$IP,IP:$API_SVC,IP:127.0.0.1,DNS:kubernetes.default.svc"
  conf admin /O=system:masters/CN=admin
  conf node /O=system:nodes/CN=system:node:rig "IP:$IP"
)

node_config() {
  mkdir -p "$S/cni" "$S/pause/fs"
  cat >"$S/containerd.toml" <<E
version = 2
root = "$S/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:rig"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "$S/cni"
E
  cat >"$S/cni/10.conflist" <<E
{"cniVersion":"0.4.0","name":"rig","plugins":[{"type":"ptp","ipam":{"type":"host-local","subnet":"$PODS","routes":[{"dst":"0.0.0.0/0"}]}}]}
E
  cat >"$S/kubelet.yaml" <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
protectKernelDefaults: true
oomScoreAdj: $(cat /proc/self/oom_score_adj)
authentication: {x509: {clientCAFile: $S/pki/ca.crt}}
tlsCertFile: $S/pki/node.crt
tlsPrivateKeyFile: $S/pki/node.key
resolvConf: ""
clusterDNS: [$IP]
clusterDomain: cluster.local
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
E
  echo "cluster.local:53 {
  bind $IP
  kubernetes cluster.local {
    kubeconfig $S/admin.conf rig
  }
}" >"$S/Corefile"
  ( cd "$S/pause"   # a docker-archive by hand; catatonit -P is a static pause
    cp /usr/bin/catatonit fs/pause; tar -C fs -cf layer.tar pause
    echo '{"architecture":"amd64","os":"linux","config":{"User":"65535:65535","Entrypoint":["/pause","-P"]},"rootfs":{"type":"layers","diff_ids":["sha256:'"$(sha256sum <layer.tar | cut -c-64)"'"]}}' >config.json
    echo '[{"Config":"config.json","RepoTags":["localhost/pause:rig"],"Layers":["layer.tar"]}]' >manifest.json
    tar -cf ../pause.tar manifest.json config.json layer.tar )
}

has_cgroup_v2() { [ -f /sys/fs/cgroup/cgroup.controllers ]; }

# Prints each cgroup that it makes for the cluster.
make_cgroups() {
  if has_cgroup_v2; then mkdir /sys/fs/cgroup/$CG; echo /sys/fs/cgroup/$CG; return; fi
  local c parent d f
  for c in $CTRLS; do   # a child of the cgroup we are in already, so its limits still hold
    parent=/sys/fs/cgroup/$c$(awk -F: -v c="$c" '$2~"(^|,|=)"c"(,|$)"{print $3}' /proc/self/cgroup); d=${parent%/}/$CG
    mkdir -p "$d"; echo "$d"
    if [ "$c" = cpuset ]; then for f in cpus mems; do cat "$parent/cpuset.$f" >"$d/cpuset.$f"; done; fi
  done
}

# Mounts them again, so that / is the cluster's subtree.
mount_cgroups() {
  local c o p
  if has_cgroup_v2; then
    mount -t sysfs sysfs /sys; mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/init   # a cgroup with processes cannot hand controllers to its children
    for p in $(</sys/fs/cgroup/cgroup.procs); do echo "$p" >/sys/fs/cgroup/init/cgroup.procs || true; done
    await "cgroup controllers" sh -c "sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control"
    return
  fi
  mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /sys/fs/cgroup
  for c in $CTRLS; do
    mkdir "/sys/fs/cgroup/$c"; o=$c; [ "$c" != systemd ] || o=none,name=systemd
    mount -t cgroup -o "$o" cgroup "/sys/fs/cgroup/$c"
  done
}

_init() {  # pid 1 of the cluster; when it dies the kernel ends everything else in it
  [ $$ = 1 ] || exit 1
  bg() { local n=$1; shift; "$@" >"$S/log/$n.log" 2>&1 & }
  hostname rig
  ip link set lo up; ip link add node0 type bridge; ip addr add $IP/32 dev node0; ip link set node0 up
  ip route add $SVCS dev node0   # no default route, and no link to the machine's network
  for d in /run /var/log /var/lib; do mount -n -t tmpfs tmpfs $d; done
  local P=$S/pki
  bg etcd etcd --data-dir /run/etcd --logger zap --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  bg apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$IP --service-cluster-ip-range=$SVCS \
    --tls-cert-file="$P/api.crt" --tls-private-key-file="$P/api.key" --client-ca-file="$P/ca.crt" \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file="$P/sa.key" --service-account-signing-key-file="$P/sa.key" \
    --kubelet-client-certificate="$P/admin.crt" --kubelet-client-key="$P/admin.key" --kubelet-preferred-address-types=InternalIP
  mount_cgroups
  for d in vm kernel fs; do mount --bind -o ro /proc/sys/$d /proc/sys/$d; done   # machine-wide sysctls: read-only
  for kv in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    f=$(mktemp -p /run); echo "${kv#*=}" >"$f"; mount --bind "$f" "/proc/sys/${kv%=*}"; done   # what kubelet wants to read
  mount --bind /dev/null /dev/kmsg
  mount --make-rshared /
  bg containerd containerd -c "$S/containerd.toml"
  await containerd ctr --connect-timeout 1s version
  ctr -n k8s.io images import "$S/pause.tar"
  await apiserver kubectl get --raw /readyz
  bg kcm kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --service-account-private-key-file="$P/sa.key" --root-ca-file="$P/ca.crt" --flex-volume-plugin-dir=/run/flex
  bg scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  bg kubelet kubelet --config="$S/kubelet.yaml" --kubeconfig="$S/node.conf" --node-ip=$IP --root-dir="$S/kubelet" --volume-plugin-dir=/run/flex
  bg proxy kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --cluster-cidr=$PODS --conntrack-max-per-core=0 --oom-score-adj="$(cat /proc/self/oom_score_adj)"
  bg coredns coredns -conf "$S/Corefile"
  while :; do sleep 3600 & wait $! || true; done
}

node_ready() { [ "$(net kubectl get node rig -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')" = True ]; }
up() {
  [ ! -e "$S" ] || { echo "$S exists: run down first" >&2; exit 1; }
  mkdir -p "$S/log"; pki; node_config; make_cgroups >"$S/cgroups"
  # Under cgroup v2 the outer unshare must not sit in the cluster's root cgroup, so it is moved out again below.
  ( while read -r d; do echo $BASHPID >"$d/cgroup.procs"; done <"$S/cgroups"
    exec setsid env -i LAKEWARDEN_CACHE="$LAKEWARDEN_CACHE" PATH="$PATH" HOME="$S" T0="$T0" \
      unshare --pid --fork --kill-child --mount-proc --mount --net --uts --ipc --cgroup "$SELF" _init ) </dev/null >"$S/log/init.log" 2>&1 &
  await "namespaces" pgrep -P $!; pgrep -P $! >"$S/pid"
  if has_cgroup_v2; then echo $! >/sys/fs/cgroup/cgroup.procs; fi
  await "API server ready" net kubectl get --raw /readyz
  await "controllers running" net kubectl get serviceaccount/default configmap/kube-root-ca.crt
  await "node Ready" node_ready
}
down() {
  local p; if p=$(initpid); then kill -KILL "$p"; await "processes gone" test ! -e "/proc/$p"; fi
  if [ -f "$S/cgroups" ]; then while read -r d; do
    for _ in {1..50}; do [ -d "$d" ] || break; find "$d" -depth -type d -delete 2>/dev/null || sleep .1; done
    [ ! -d "$d" ] || { echo "cannot remove $d" >&2; exit 1; }
  done <"$S/cgroups"; fi
  rm -rf --one-file-system "$S"; say down
}

check() {
  if [ "$(uname -sm)" != "Linux x86_64" ]; then echo "it needs Linux on x86-64"
  elif [ "$(id -u)" != 0 ]; then echo "it needs root"
  elif ! command -v apt-get >/dev/null; then echo "it needs Debian or Ubuntu, for containerd and buildah"
  elif ! unshare --pid --fork --mount --net --cgroup true 2>/dev/null; then echo "it needs the right to make namespaces"
  elif [ ! -w /sys/fs/cgroup ] && [ ! -w /sys/fs/cgroup/memory ]; then echo "it needs writable cgroups"
  else return 0; fi
  return 1
}
import() { enter ctr -n k8s.io images import - <"$1"; }
with() { down; trap down EXIT; up; import "$LAKEWARDEN_IMAGE_TAR"; net "$@"; }

T0=${T0:-$EPOCHREALTIME}; cmd=${1:-}; shift || true
case $cmd in
  check|up|down|import|enter|with|_init) $cmd "$@" ;;
  exec) net "$@" ;;
  *) sed -n 2,5p "$SELF"; exit 2 ;;
esac

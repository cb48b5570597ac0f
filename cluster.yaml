# An elastic patray cluster for Ray's launcher on AWS; docs/cluster.md has the steps.
# Replace the three values marked CHANGE, then run `ray up cluster.yaml` from the checkout.

cluster_name: patray
auth_mode: token
max_workers: 24
upscaling_speed: 2.0
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false   # a stopped node's disk is still billed
  # With no security group named, Ray makes one that admits SSH and the cluster's own nodes, and no more.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}        # it runs the driver and the limiter; the work goes to the workers
    node_config: &node
      InstanceType: m6i.xlarge
      ImageId: ami-CHANGE      # your region's Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}]
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16}
    node_config: &spot
      <<: *node
      InstanceType: m6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      # Ray gives the head a role, but not the workers, and they read and write the bucket too.
      IamInstanceProfile: {Name: CHANGE-a-profile-for-your-bucket}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1}
    node_config:
      <<: *spot
      InstanceType: g6e.4xlarge
      # The frozen layers' activations go to disk if they fit. Keep its free room near the 128 GB of memory
      # that cache it: beyond that, a GPU computes them again faster than this volume reads them.
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 250, VolumeType: gp3}}]

file_mounts:
  ~/patray-source: .
cluster_synced_files: []
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]     # leaves out data, runs and virtual environments

setup_commands:
  - sudo apt-get update -qq && sudo apt-get install -y -qq python3-venv
  - python3 -m venv ~/venv
  - ~/venv/bin/pip install --quiet --constraint ~/patray-source/constraints.txt ~/patray-source
  # Relative paths in jobs go under PATRAY_STORAGE.
  - echo 'export PATH=~/venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0 PATRAY_STORAGE=s3://CHANGE/patray' > ~/.patray-env
  - grep -q patray-env ~/.bashrc || echo '. ~/.patray-env' >> ~/.bashrc
head_setup_commands:
  - ~/venv/bin/pip install --quiet boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # Jobs inherit the head's environment, which is not part of their metadata. The dashboard stays on loopback.
  - >-
    ulimit -n 65536; if [ -f ~/.patray-secrets ]; then set -a; . ~/.patray-secrets; set +a; fi;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379

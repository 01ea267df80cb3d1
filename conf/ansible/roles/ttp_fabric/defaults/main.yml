# The role sets up the hosts of two inventory groups: ttp_managers and ttp_nodes.

# A directory on the control machine with the packages of one version, from "./dev deb". Without
# it, they come from the hosts' own apt sources.
ttp_packages: ""

# Also install libttp-dev.
ttp_headers: false

# Any of libfabric-ttp, python3-ttp and ttp-slurm.
ttp_extra_packages: []

# A node's name in the fabric, and a manager's in its certificate.
ttp_name: "{{ inventory_hostname_short }}"

# For a manager: the name or address at which nodes and users reach it. Set it in the inventory.
ttp_address: "{{ ansible_host | default(inventory_hostname) }}"

# The interfaces that a node opens even before the fabric names them.
ttp_ports: []

# More keys for ttpd.json(5) and fabricmgr.json(5). They override those that the role works out.
# Several managers need "etcd" here.
ttp_node_settings: {}
ttp_manager_settings: {}

# Existing accounts that may use the fabric, and those that may manage it.
ttp_users: []
ttp_admins: []

# A certificate is replaced when it has fewer days than this left.
ttp_renew_days: 30

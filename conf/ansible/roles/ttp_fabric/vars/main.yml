ttp_is_manager: "{{ 'ttp_managers' in group_names }}"
ttp_is_node: "{{ 'ttp_nodes' in group_names }}"
ttp_ca_host: "{{ groups.ttp_managers | first }}"

ttp_package_names: >-
  {{ ['ttp-fabric-common', 'libttp1', 'ttpcli'] + (['ttpd'] if ttp_is_node else []) +
     (['fabricmgr'] if ttp_is_manager else []) + (['libttp-dev'] if ttp_headers | bool else []) +
     ttp_extra_packages }}
ttp_package_files: >-
  {{ query('ansible.builtin.fileglob', ttp_packages ~ '/*.deb')
     | select('search', '/(' ~ ttp_package_names | join('|') ~ ')_[^/]*$') | sort }}
ttp_package_cache: /var/cache/ttp-fabric

ttp_manager_urls: >-
  {%- set urls = [] -%}
  {%- for name in groups.ttp_managers -%}
  {%- set host = hostvars[name] -%}
  {%- set address = host.ttp_address | default(host.ansible_host) | default(name) -%}
  {%- set _ = urls.append('tls://' ~ ('[' ~ address ~ ']' if ':' in address else address)) -%}
  {%- endfor -%}
  {{ urls }}
ttp_any_address: "{{ '[::]' if ':' in ttp_address else '0.0.0.0' }}"

# Creates pods and puts endpoints in them, with Ansible's own RESTCONF modules and a password.
# Other pods and endpoints are left alone, and so are pods that have an owner and their members.
#
#   SSL_CERT_FILE=ca.pem ansible-playbook -i manager, pods.yml -u alice --ask-pass \
#       -e '{"ttp_pods": {"train": ["gpu1", "gpu2"]}}'
#
# restconf_config compares lists whole: it would report a change on every run, and it fails on a
# list whose entries have different leaves. So this sends single entries, and only those that differ.
- name: Configure pods
  hosts: all
  gather_facts: false
  vars:
    ansible_connection: ansible.netcommon.httpapi
    ansible_network_os: ansible.netcommon.restconf
    ansible_httpapi_use_ssl: true
    ansible_httpapi_use_proxy: false
    ansible_httpapi_port: "{{ ttp_port | default(8443) }}"
    pods: "{{ state.response['ttp-fabric:state'].pod | default([]) }}"
    owned: "{{ pods | selectattr('owner', 'defined') | list }}"
  tasks:
    - name: Read the pods and their members
      ansible.netcommon.restconf_get:
        path: /data/ttp-fabric:state?fields=pod
      register: state

    - name: Create the pods that are missing
      ansible.netcommon.restconf_config:
        path: /data/ttp-fabric:fabric
        method: post
        content: "{{ {'ttp-fabric:pod': [{'name': item}]} | to_json }}"
      loop: "{{ ttp_pods | list }}"
      when: item not in pods | map(attribute='name')

    - name: Move endpoints into them
      ansible.netcommon.restconf_config:
        path: /data/ttp-fabric:fabric/node={{ item.1 | urlencode }}
        method: patch
        content: "{{ {'ttp-fabric:node': [{'name': item.1, 'pod': item.0.key}]} | to_json }}"
      loop: "{{ ttp_pods | dict2items | subelements('value') }}"
      when:
        - item.0.key not in owned | map(attribute='name')
        - item.1 not in owned | map(attribute='member', default=[]) | flatten
        - >-
          item.1 not in pods | selectattr('name', 'eq', item.0.key)
          | map(attribute='member', default=[]) | flatten

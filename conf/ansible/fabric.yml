# Makes a fabric file the running configuration, and waits until the nodes have applied it.
# Pods that belong to a scheduler are left alone, so it is safe to run every night.
#
#   ansible-playbook fabric.yml -e ttp_file=$PWD/fabric.json \
#       -e ttp_server=https://manager:8443 -e ttp_tls=$HOME/.ttp/alice
#
# ttp_tls is an admin's directory from "ttpcli cert issue". With --check nothing is changed.
- name: Configure the fabric
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Apply the fabric file
      ansible.builtin.uri:
        url: "{{ ttp_server }}/restconf/operations/ttp-fabric:config-apply"
        method: POST
        ca_path: "{{ ttp_tls }}/ca.pem"
        client_cert: "{{ ttp_tls }}/cert.pem"
        client_key: "{{ ttp_tls }}/key.pem"
        use_proxy: false
        headers:
          Content-Type: application/yang-data+json
        body_format: json
        body:
          ttp-fabric:input:
            file: "{{ lookup('ansible.builtin.file', ttp_file) | string }}"
            dry-run: "{{ ansible_check_mode }}"
      check_mode: false
      register: reply
      vars:
        outcome: "{{ reply.json['ttp-fabric:output'] | default({}) }}"
      changed_when: outcome.changed | default(false)
      failed_when: reply.status != 200 or 'unenforced' in outcome

    - name: Show the changes, the pods that suffer, and nodes that are late
      ansible.builtin.debug:
        var: reply.json['ttp-fabric:output']
      when: reply is changed

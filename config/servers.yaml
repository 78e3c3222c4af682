# Any number of like servers, from any image with cloud-init:
#
#   undercroft stack create first -t servers.yaml -P count=2 --wait
heat_template_version: wallaby
description: A group of servers

parameters:
  count: {type: number, default: 1}
  image: {type: string, default: debian}
  key: {type: string, default: default, description: The SSH key for every server}
  flavor: {type: string, default: baremetal}

resources:
  servers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: count}
      resource_def:
        type: OS::Nova::Server
        properties:
          name: {list_join: ['-', [{get_param: OS::stack_name}, '%index%']]}
          image: {get_param: image}
          key_name: {get_param: key}
          flavor: {get_param: flavor}

outputs:
  addresses:
    description: Each server's address on the provisioning network
    value: {get_attr: [servers, first_address]}

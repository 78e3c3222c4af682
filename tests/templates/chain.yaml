# Three servers, of which the last two wait for a signal that a test sends, and the last for the second too.
heat_template_version: wallaby
parameters:
  image: {type: string, default: overcloud-compute}
resources:
  handle: {type: AWS::CloudFormation::WaitConditionHandle}
  Secrets:
    type: AWS::AutoScaling::LaunchConfiguration
    properties: {ImageId: unused, InstanceType: unused}
    metadata: {url: {get_resource: handle}}
  gate:
    type: AWS::CloudFormation::WaitCondition
    properties: {Handle: {get_resource: handle}, Timeout: 600}
  first:
    type: OS::Nova::Server
    properties: {image: {get_param: image}, flavor: baremetal}
  second:
    type: OS::Nova::Server
    properties:
      image: {get_param: image}
      flavor: baremetal
      user_data_format: RAW
      user_data: {get_attr: [gate, Data]}
  third:
    type: OS::Nova::Server
    depends_on: second
    properties: {image: {get_param: image}, flavor: baremetal}

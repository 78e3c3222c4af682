# A server that is given every kind of secret, and a wait that only a test ends.
heat_template_version: queens
parameters:
  password: {type: string, hidden: true}
  plain: {type: string}
resources:
  user: {type: AWS::IAM::User}
  key:
    type: AWS::IAM::AccessKey
    properties: {UserName: {get_resource: user}}
  handle: {type: AWS::CloudFormation::WaitConditionHandle}
  random: {type: OS::Heat::RandomString}
  Secrets:
    type: AWS::AutoScaling::LaunchConfiguration
    properties: {ImageId: unused, InstanceType: unused}
    metadata:
      key: {get_attr: [key, SecretAccessKey]}
      url: {get_resource: handle}
      random: {get_attr: [random, value]}
      password: {get_param: password}
  nested:
    type: secrets-inner.yaml
    properties: {given: {get_param: plain}}
  server:
    type: OS::Nova::Server
    properties:
      image: overcloud-compute
      flavor: baremetal
      user_data_format: RAW
      user_data: {list_join: [" ", ["#", {get_param: password}, {get_resource: handle}]]}
  wait:
    type: AWS::CloudFormation::WaitCondition
    properties: {Handle: {get_resource: handle}, Timeout: 900}
outputs:
  password: {value: {get_param: password}}

# The parts of one compute node, included by overcloud.yaml. Each node has a user of its own, so that it can
# read no other node's settings.
Resources:
  Policy:
    Type: OS::Heat::AccessPolicy
    Properties: {AllowedResources: [NovaCompute0Config]}
  User:
    Type: AWS::IAM::User
    Properties: {Policies: [{Ref: NovaCompute0Policy}]}
  Key:
    Type: AWS::IAM::AccessKey
    Properties: {UserName: {Ref: NovaCompute0User}}
  Server:
    Type: OS::Nova::Server
    Properties: {image: {Ref: ComputeImage}, flavor: {Ref: Flavor}, key_name: {Ref: KeyName}}
    Metadata:
      os-collect-config: &polling
        cfn:
          stack_name: {Ref: AWS::StackName}
          path: NovaCompute0Config.Metadata
          access_key_id: {Ref: NovaCompute0Key}
          secret_access_key: {Fn::GetAtt: [NovaCompute0Key, SecretAccessKey]}
  Config:
    Type: AWS::AutoScaling::LaunchConfiguration
    Properties: {ImageId: unused, InstanceType: unused}
    Metadata:
      os-collect-config: *polling
      completion-handle: {Ref: NovaCompute0Handle}
      role: compute
      address: {Fn::GetAtt: [NovaCompute0, first_address]}
      controller: {Ref: ControllerAddress}
      cluster-password: {Ref: ClusterPassword}
  Handle:
    Type: AWS::CloudFormation::WaitConditionHandle
  Ready:
    Type: AWS::CloudFormation::WaitCondition
    Properties: {Handle: {Ref: NovaCompute0Handle}, Timeout: {Ref: SignalTimeout}}

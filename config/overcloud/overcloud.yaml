# One controller and any number of compute nodes:
#
#   undercroft stack create overcloud -t overcloud.yaml --scale NovaCompute=2 --wait
#
# A server's own Metadata only says where to poll. Its real settings are on a second resource, which may
# therefore refer to the server's address.
HeatTemplateFormatVersion: '2012-12-12'
Description: A controller and its compute nodes

Parameters:
  Flavor: {Type: String, Default: baremetal}
  KeyName: {Type: String, Default: default, Description: The SSH key for every server}
  ControlImage: {Type: String, Default: overcloud-control}
  ComputeImage: {Type: String, Default: overcloud-compute}
  ClusterPassword: {Type: String, Default: change-me, NoEcho: true}
  SignalTimeout: {Type: Number, Default: 900, Description: Seconds from a server's power-on to its signal}

Resources:
  ControlPolicy:
    Type: OS::Heat::AccessPolicy
    Properties: {AllowedResources: [notCompute0Config]}
  ControlUser:
    Type: AWS::IAM::User
    Properties: {Policies: [{Ref: ControlPolicy}]}
  notCompute0Key:
    Type: AWS::IAM::AccessKey
    Properties: {UserName: {Ref: ControlUser}}
  notCompute0:
    Type: OS::Nova::Server
    Properties: {image: {Ref: ControlImage}, flavor: {Ref: Flavor}, key_name: {Ref: KeyName}}
    Metadata:
      os-collect-config: &control-polling
        cfn:
          stack_name: {Ref: AWS::StackName}
          path: notCompute0Config.Metadata
          access_key_id: {Ref: notCompute0Key}
          secret_access_key: {Fn::GetAtt: [notCompute0Key, SecretAccessKey]}
  notCompute0Config:
    Type: AWS::AutoScaling::LaunchConfiguration
    Properties: {ImageId: unused, InstanceType: unused}
    Metadata:
      os-collect-config: *control-polling
      completion-handle: {Ref: notCompute0Handle}
      role: control
      address: &controller {Fn::GetAtt: [notCompute0, first_address]}
      cluster-password: {Ref: ClusterPassword}
  notCompute0Handle:
    Type: AWS::CloudFormation::WaitConditionHandle
  notCompute0Ready:
    Type: AWS::CloudFormation::WaitCondition
    Properties: {Handle: {Ref: notCompute0Handle}, Timeout: {Ref: SignalTimeout}}

  # --scale NovaCompute=N copies everything whose name begins with NovaCompute0.
  NovaCompute0Policy: {Type: FileInclude, Path: compute.yaml, SubKey: Resources.Policy}
  NovaCompute0User: {Type: FileInclude, Path: compute.yaml, SubKey: Resources.User}
  NovaCompute0Key: {Type: FileInclude, Path: compute.yaml, SubKey: Resources.Key}
  NovaCompute0: {Type: FileInclude, Path: compute.yaml, SubKey: Resources.Server}
  NovaCompute0Config:
    Type: FileInclude
    Path: compute.yaml
    SubKey: Resources.Config
    Parameters: {ControllerAddress: *controller}
  NovaCompute0Handle: {Type: FileInclude, Path: compute.yaml, SubKey: Resources.Handle}
  NovaCompute0Ready: {Type: FileInclude, Path: compute.yaml, SubKey: Resources.Ready}

Outputs:
  KeystoneURL:
    Description: Where the controller would serve identity
    Value: {Fn::Join: ['', ['http://', *controller, ':5000/v3']]}

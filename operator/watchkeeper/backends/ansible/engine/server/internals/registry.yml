# Every change to Ansible and its libraries, in the order applied. See docs/explanation/engine.md.
# A patch is applied whole or not at all. Its section is the folder of its code, and decides its fallback.
#   replaces: targets and their replacements, which get the target if their first parameter is `original`
#   setup:    a function to call afterwards
#   sets:     targets that the patch's own code assigns
#   uses:     targets that it copies or relies on
# Every target is fingerprinted; one that ends in (), by its signature alone.

forkserver:
  server:
    reason: Ansible sets itself up once for each process, and each run must look like a new one.
    replaces:
      ansible.plugins.loader:init_plugin_loader: imports.keep_plugin_loader
      ansible.plugins.loader:PluginLoader._load_module_source: imports.load_plugin_source
    sets: ansible.constants:DEFAULT_ROLES_PATH,DEFAULT_LOCAL_TMP,config ansible.context:CLIARGS
      ansible.utils.vars:random_int,load_options_vars,load_extra_vars
      ansible.plugins.vars.host_group_vars:CANONICAL_PATHS,FOUND,NAK
      ansible.utils.collection_loader._collection_config:AnsibleCollectionConfig.playbook_paths
  events:
    reason: ansible-runner would pass each event through a file and a terminal.
    setup: events.attach_to_callback
    sets: ansible_runner.display_callback.callback.awx_display:EventContext.dump_begin,EventContext.dump_end
  tasks:
    reason: Ansible would fork a worker for each task.
    replaces:
      ansible.plugins.strategy:StrategyBase._queue_task: tasks.queue_task
      ansible.executor.task_queue_manager:_rpc_host: tasks.IDLE_RPC_HOST
      ansible.utils.display:Display.set_queue(): tasks.set_queue
      ansible.template.vars:AnsibleJ2Vars.__getitem__: tasks.copy_vars_first
    sets: ansible.plugins.strategy:WorkerProcess
    uses: ansible.executor.process.worker:WorkerProcess.run,WorkerProcess._run
      ansible.plugins.strategy:results_thread_main ansible.executor.task_queue_manager:FinalQueue
  modules:
    reason: Ansible would pack each module and start a new Python for it.
    replaces:
      ansible.plugins.action:ActionBase._execute_module: modules.execute_module
      ansible.plugins.action:ActionBase._is_pipelining_enabled(): modules.is_pipelining_enabled
      ansible.plugins.action:ActionBase._low_level_execute_command: modules.execute_command
      ansible.executor.module_common:modify_module: modules.modify_module
    sets: ansible.module_utils.basic:_ANSIBLE_ARGS,_ANSIBLE_PROFILE
      ansible.module_utils:__path__ ansible.module_utils._internal:is_controller
      ansible.module_utils.common.warnings:_global_warnings,_global_deprecations
      ansible.module_utils._internal._traceback:_is_traceback_enabled,_module_tracebacks_enabled_events
    uses: ansible.executor.module_common:_find_module_utils,_get_shebang()
      ansible.module_utils._internal._ansiballz._loader:_run_module
  kubernetes-client:
    reason: The client and kubernetes.core keep credentials and connections in global variables.
    setup: kubernetes_client.prepare_server
    sets: kubernetes.client.configuration:Configuration._default
      kubernetes.config:KUBE_CONFIG_DEFAULT_LOCATION kubernetes.config.kube_config:KUBE_CONFIG_DEFAULT_LOCATION
      ansible_collections.kubernetes.core.plugins.module_utils.k8s.client:_pool
      ansible_collections.kubernetes.core.plugins.module_utils.common:get_api_client()

safeguards:
  pod-copies:
    reason: Before kubernetes.core 6.6, k8s_cp hangs up before the pod has unpacked the files.
    fallback: a file that `k8s_cp` sends may arrive after the next task has started
    replaces: {"kubernetes.stream.ws_client:WSClient.__init__()": pod_copies.connect}
    uses: kubernetes.stream.ws_client:WSClient.close_channel(),WSClient.run_forever(),WSClient.close()
      kubernetes.stream.ws_client:V5_CHANNEL_PROTOCOL,STDIN_CHANNEL

speedups:
  late-imports:
    reason: The client imports large libraries that only OIDC, `exec` and its typed models need.
    setup: late_imports.import_client
    sets: kubernetes.config.kube_config:OAuth2Session kubernetes.stream.ws_client:should_bypass_proxies
      kubernetes.client.api_client:parse,SecretStr,ApiResponse,ApiResponseT
    uses: kubernetes.config.kube_config:KubeConfigLoader._refresh_oidc
      kubernetes.client.api_client:ApiClient.sanitize_for_serialization,ApiClient.response_deserialize
  direct-calls:
    reason: Each run would set up TLS for the operator's proxy, and both ends would speak HTTP for each call.
    replaces: {"kubernetes.client.rest:RESTClientObject.__init__": direct_calls.make_client}
    uses: kubernetes.client.rest:RESTClientObject.request
  kubeconfig:
    reason: kubernetes.core loads the kubeconfig again for each task.
    replaces:
      ansible_collections.kubernetes.core.plugins.module_utils.k8s.client:_create_configuration:
        kubernetes_client.create_configuration
  kubeconfig-parser:
    reason: The client parses the kubeconfig in pure Python.
    replaces: {"kubernetes.config.kube_config:yaml": kubernetes_client.YAML}
  api-errors:
    reason: The client parses its own source for the traceback of each error, and a new object starts with a 404.
    replaces: {"kubernetes.dynamic.exceptions:traceback": kubernetes_client.TRACEBACK}
    uses: kubernetes.dynamic.exceptions:api_exception
  library-versions:
    reason: kubernetes.core tries to import its optional libraries several times for each task.
    replaces:
      ansible_collections.kubernetes.core.plugins.module_utils.k8s.core:gather_versions:
        kubernetes_client.gather_versions
    setup: kubernetes_client.preload_versions
  api-groups:
    reason: k8s_exec imports a package that loads every API group into memory.
    setup: kubernetes_client.alias_apis
    sets: kubernetes.client.apis:__getattr__
  compiled-templates:
    reason: Jinja compiles a template each time that it is used.
    replaces:
      jinja2.environment:Environment.from_string: templates.from_string
      jinja2.environment:Environment.compile_expression: templates.compile_expression
      jinja2.environment:Environment.compile: templates.compile_source
      jinja2.nodes:_FilterTestCommon.as_const: templates.as_const
    uses: ansible._internal._templating._jinja_bits:_TemplateCompileContext,AnsibleEnvironment.from_string
  yaml-files:
    reason: Each run parses the same files.
    replaces: {"ansible.parsing.dataloader:DataLoader.load_from_file": yaml_files.load_from_file}
  plugin-search:
    reason: Ansible searches for a plugin each time that it is used.
    replaces:
      ansible.plugins.loader:PluginLoader.find_plugin_with_context: plugins.find
      ansible.plugins.loader:Jinja2Loader.get_with_context: plugins.get_jinja_plugin
      ansible.plugins.loader:PluginLoader.all: plugins.list_all
      ansible.plugins.loader:PluginLoader._clear_caches(): plugins.forget
  plugin-options:
    reason: Ansible parses the documentation of a plugin without options each time that it is used.
    replaces: {"ansible.plugins.loader:PluginLoader._load_config_defs": plugins.load_options}
  keywords:
    reason: Each task reads, writes and copies some sixty keywords through slow descriptors.
    replaces:
      ansible.playbook.attribute:Attribute.__get__: keywords.get
      ansible.playbook.attribute:Attribute.__set__: keywords.assign
      ansible.playbook.attribute:FieldAttribute.__get__: keywords.get_or_inherit
      ansible.playbook.base:FieldAttributeBase.copy: keywords.copy_all
    uses: ansible.playbook.task:Task._get_parent_attribute ansible.playbook.block:Block._get_parent_attribute
  all-keywords:
    reason: Each task inherits, validates and dumps some sixty keywords one by one, although few are set.
    replaces:
      ansible.playbook.base:FieldAttributeBase.squash: all_keywords.squash
      ansible.playbook.base:FieldAttributeBase._extend_value: all_keywords.extend_value
      ansible.playbook.base:FieldAttributeBase.post_validate: all_keywords.post_validate
      ansible.playbook.base:FieldAttributeBase.dump_attrs: all_keywords.dump_attrs
      ansible.playbook.base:FieldAttributeBase.from_attrs: all_keywords.from_attrs
      ansible.playbook.base:_ClassProperty.__get__: all_keywords.get_keywords
    uses: ansible.playbook.base:FieldAttributeBase.post_validate_attribute,FieldAttributeBase._get_validated_value
      ansible.playbook.base:FieldAttributeBase._fattributes ansible.playbook.attribute:Attribute,FieldAttribute
      ansible.playbook.task:Task._get_parent_attribute ansible.playbook.block:Block._get_parent_attribute
  settings:
    reason: Each task works out the same options for its connection and its shell.
    replaces: {"ansible.config.manager:ConfigManager.get_config_value_and_origin": settings.get_value}
    uses: ansible.config.manager:ConfigManager._loop_entries,ConfigManager.template_default
  task-chores:
    reason: For each task, Ansible resolves its role's path, checks each merge and writes to a missing system log.
    replaces:
      ansible.module_utils.basic:AnsibleModule._log_invocation: task_chores.log_invocation
      ansible.playbook.role:Role.get_role_path: task_chores.get_role_path
      ansible.utils.vars:_validate_mutable_mappings: task_chores.validate_mappings
    uses: ansible.module_utils.basic:AnsibleModule.log
  event-text:
    reason: For each line, ansible-runner inspects the arguments to decide whether to make an event of it.
    replaces: {"ansible.utils.display:Display.display()": cli.display}
    uses: ansible_runner.display_callback.callback.awx_display:display_with_context
  argument-parser:
    reason: Each run builds the same parser for its command line.
    replaces: {"ansible.cli.playbook:PlaybookCLI.init_parser": cli.init_parser}
  debug-messages:
    reason: ansible-runner prepares an event for each debug or verbose message, even if it is not shown.
    replaces:
      ansible.utils.display:Display.debug: cli.debug
      ansible.utils.display:Display.verbose: cli.verbose
  plain-results:
    reason: Ansible walks each result several times with code that is ready for any type.
    replaces:
      ansible.vars.clean:strip_internal_keys: plain_data.strip_internal_keys
      ansible.vars.clean:module_response_deepcopy: plain_data.copy_response
      ansible.vars.clean:clean_facts: plain_data.clean_facts
      ansible.module_utils.common.parameters:remove_values: plain_data.remove_values
  untagged-values:
    reason: From 2.19, values that have no tags and no Jinja still go through the code for both.
    replaces:
      ansible._internal._templating._engine:TemplateEngine.template: tagged_data.template
      ansible._internal._templating._engine:TemplateEngine.transform: tagged_data.transform
      ansible.module_utils._internal._datatag:AnsibleTagHelper.tag_copy: tagged_data.tag_copy
      ansible.utils.vars:transform_to_native_types: tagged_data.to_native
  lazy-values:
    reason: From 2.19, each value that a template reads is boxed, audited and unboxed by code for any type.
    replaces:
      ansible._internal._templating._access:AnsibleAccessContext.access: lazy_values.access
      ansible._internal._templating._lazy_containers:_AnsibleLazyTemplateMixin._try_create: lazy_values.try_create
      ansible._internal._templating._lazy_containers:_AnsibleLazyTemplateMixin._proxy_or_render_lazy_value:
        lazy_values.render
      ansible._internal._templating._jinja_bits:_finalize_template_result: lazy_values.finalize
    uses: ansible._internal._templating._jinja_bits:_finalize_dict,_finalize_list,_finalize_collection
      ansible._internal._templating._lazy_containers:_LazyValue,_AnsibleLazyTemplateMixin.__init__
      ansible._internal._templating._lazy_containers:_AnsibleLazyTemplateDict.__init__,_AnsibleLazyTemplateList.__init__
      ansible._internal._templating._engine:TemplateEngine.template
  module-json:
    reason: From 2.19, each value of a result goes through hooks in Python on its way to and from JSON.
    replaces:
      ansible.module_utils._internal._json._profiles:AnsibleProfileJSONEncoder.encode: module_json.encode
      ansible.module_utils._internal._json._profiles:AnsibleProfileJSONDecoder.raw_decode: module_json.raw_decode
    uses: ansible.module_utils._internal._json._profiles:AnsibleProfileJSONDecoder.object_hook
      ansible.module_utils._internal._json._profiles._module_legacy_m2c:_Profile
      ansible.module_utils._internal._json._profiles._fallback_to_str:_Profile
  deep-copies:
    reason: Python copies Ansible's own strings, dicts and lists through the slow pickle protocol.
    setup: deep_copies.register
    uses: ansible.module_utils._internal._datatag:AnsibleTaggedObject
      ansible.parsing.yaml.objects:AnsibleUnicode ansible.utils.unsafe_proxy:AnsibleUnsafeText
  call-stack:
    reason: For each deprecation, Ansible reads the source of every frame on the stack.
    replaces: {"ansible.module_utils._internal._stack:_inspect": tagged_data.INSPECT}
    uses: ansible.module_utils._internal._stack:iter_stack
  temp-folders:
    reason: Ansible starts a shell to make a task's temp folder, and another to remove it.
    replaces:
      ansible.plugins.action:ActionBase._make_tmp_path: temp_paths.make
      ansible.plugins.action:ActionBase._remove_tmp_path: temp_paths.remove

hooks:
  completeness:
    reason: Only a whole run may prune, and events don't show all the work that a run leaves out.
    fallback: no run counts as whole, so nothing is pruned
    replaces:
      ansible.executor.playbook_executor:PlaybookExecutor.run(): completeness.run_playbook
      ansible.playbook.taggable:Taggable.evaluate_tags(): completeness.evaluate_tags
      ansible.plugins.strategy:StrategyBase._execute_meta(): completeness.execute_meta
      ansible.executor.task_executor:TaskExecutor.run(): completeness.run_task
      ansible.executor.task_executor:TaskExecutor._run_loop(): completeness.run_loop
      ansible.executor.task_executor:TaskExecutor._execute(): completeness.execute_item
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): completeness.watch
      ansible._internal._templating._jinja_plugins:_invoke_lookup(): completeness.invoke_lookup
      ansible.template:Templar._lookup(): completeness.templar_lookup
  endings:
    reason: No plugin can end a whole run, as watchkeeper.core's wait and refuse must.
    fallback: watchkeeper.core.wait and watchkeeper.core.refuse fail
    replaces:
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): endings.lend
      ansible.executor.task_executor:TaskExecutor._run_loop(): endings.run_loop
      ansible.plugins.strategy:StrategyBase._process_pending_results(): endings.process_results
      ansible.executor.task_queue_manager:TaskQueueManager.run(): endings.run_play
      ansible.executor.playbook_executor:PlaybookExecutor.run(): endings.run_playbook
    uses: ansible.executor.task_queue_manager:TaskQueueManager.terminate,TaskQueueManager.RUN_FAILED_BREAK_PLAY
  step-output:
    reason: Events hide the facts of a task that has no_log, and cut long ones.
    fallback: roles and playbooks give no output to later steps
    replaces:
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): step_output.watch
  template-lines:
    reason: Ansible does not say where a template file uses an undefined variable.
    fallback: errors name no line of a template
    replaces:
      ansible.executor.task_executor:TaskExecutor.run(): template_lines.run_task
      ansible.parsing.dataloader:DataLoader.path_dwim_relative_stack(): template_lines.find_file
      jinja2.environment:Environment.from_string(): template_lines.from_string
      jinja2.runtime:Undefined.__init__(): template_lines.make_undefined
      jinja2.runtime:Undefined._undefined_message(): template_lines.undefined_message
  old-k8s-template:
    reason: From 2.19, kubernetes.core before 5.3 would send a template to the cluster without rendering it.
    fallback: kubernetes.core before 5.3 cannot render the option `template`
    replaces:
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): old_k8s_template.fix
    uses: ansible.template:Templar.copy_with_new_env(),trust_as_template()
  image-paths:
    reason: Content names files and programs by their paths in the image, which a local run lacks.
    fallback: outside the image, tasks find nothing in /opt/ansible and no /usr/local/bin/python3
    replaces:
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): image_paths.in_options
      ansible.parsing.dataloader:DataLoader.path_dwim(): image_paths.path_dwim
      ansible.parsing.dataloader:DataLoader.path_dwim_relative_stack(): image_paths.find_file
  services:
    reason: A sandbox has no DNS, and nothing at a Service's address.
    fallback: the rules for simulated pods answer no HTTP request
    replaces:
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): services.redirect
  dry-run:
    reason: Under `operator plan`, a task must not wait, nor act where the proxy cannot make it a dry run.
    fallback: "`operator plan` refuses to run roles and playbooks"
    replaces:
      ansible.executor.task_executor:TaskExecutor._get_action_handler_with_module_context(): dry_run.guard
      ansible.executor.task_executor:time: dry_run.TIME

target_sources(restride_objects PRIVATE
               backends.cc checks.cc copy.cc mirrored_run.cc plan.cc profile.cc runtime.cc
               staged_run.cc tournament.cc watch.cc)
set_source_files_properties(runtime.cc TARGET_DIRECTORY restride_objects PROPERTIES
                            COMPILE_DEFINITIONS RESTRIDE_VERSION="${PROJECT_VERSION}")

restride_layer(engine USES cpu gpu SOURCES
               backends.cc block_plans.cc checks.cc copy.cc instruments.cc mirrored_run.cc plan.cc
               profile.cc runtime.cc staged_run.cc sum.cc tournament.cc unplanned.cc watch.cc)
set_source_files_properties(runtime.cc PROPERTIES
                            COMPILE_DEFINITIONS RESTRIDE_VERSION="${PROJECT_VERSION}")

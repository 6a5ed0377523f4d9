# Runs the examples of the docstrings and of the manual.

const PACKAGE = dirname(@__DIR__)
const REPOSITORY = dirname(dirname(PACKAGE))

"Each match of `pattern` in the files of `folder` whose names end in `extension`."
function matches(pattern, folder, extension)
    files = filter(endswith(extension), readdir(folder; join = true))
    return [found for file in files for found in eachmatch(pattern, read(file, String))]
end

@testset "docstrings show what is printed" begin
    examples = matches(r"```jldoctest\njulia> (.*?)\n(.*?)\n```"s, joinpath(PACKAGE, "src"), ".jl")
    @test !isempty(examples)
    for (code, shown) in examples
        @test repr(MIME"text/plain"(), include_string(Main, code)) == shown
    end
end

@testset "the manual's programs run" begin
    block = r"(<!-- not run: [^\n]*-->\n+)?```julia\n(.*?)```"s
    blocks = [matches(block, REPOSITORY, ".md"); matches(block, joinpath(REPOSITORY, "docs"), ".md")]
    programs = [code for (not_run, code) in blocks if not_run === nothing]
    @test !isempty(programs)
    for program in programs
        @test_nowarn include_string(Module(), program)
    end
end

#include "cli/parse.h"

#include <CLI/CLI.hpp>

#include "base/text.h"
#include "cli/complete.h"
#include "cli/version.h"
#include "orchestrator/inputs.h"
#include "placement/devices.h"
#include "quant/targets/target.h"

namespace octavo {
namespace {

using Command = std::function<absl::StatusOr<Report>(const Flags&, Communicator&)>;

Command OnLeader(absl::StatusOr<Report> (*command)(const Flags&)) {
  return [command](const Flags& flags, Communicator& communicator) -> absl::StatusOr<Report> {
    absl::StatusOr<Report> report = communicator.leads() ? command(flags) : Report();
    RETURN_IF_ERROR(communicator.Agree(report.status()));
    return report;
  };
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", VersionText());
    app_.require_subcommand(1);

    CLI::App& train =
        Computing(Add("train", "Run or resume a job's stages, then export", "JOB", TrainCommand));
    Streaming(IntoRunFolder(train));
    train
        .add_option("--stop-at-step", flags_.stop_at_step,
                    "Checkpoint and stop after this step of the job")
        ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));
    train.add_flag("--profile", flags_.profile, "Report the time in each phase and each op");
    AddQuantize();
    AddLaunching();
    CLI::App& plan = Computing(Add("plan", "Check a job and its data, and show what would run",
                                   "JOB", OnLeader(PlanCommand)));
    plan.add_option("--ranks", flags_.ranks, "The number of ranks to plan for")
        ->check(CLI::Range(1, 65536));
    plan.add_option("--assume-gpu", flags_.assumed_gpu, "Plan for this card, on any machine")
        ->check(CLI::IsMember(Keys(KnownGpus())))
        ->excludes("--device");
    plan.add_flag("--print-passes", flags_.print_passes,
                  "List the kernels of a training step after each pass that makes it");

    PredictionsFile(Computing(
        Add("eval", "Score a checkpoint on its validation data", "CHECKPOINT", EvalCommand)));

    CLI::App& predict = Computing(
        Add("predict", "Run a checkpoint's model on samples", "CHECKPOINT", PredictCommand));
    predict
        .add_option("INPUT", flags_.input, "An image, a folder of images, a CSV or a NumPy file")
        ->required()
        ->check(NotEmpty);
    PredictionsFile(predict).required();
    predict.add_flag("--raw", flags_.raw,
                     "Take and give arrays as the model does, with no normalization or units");

    Output(Add("export", "Write a checkpoint's model for a runtime", "CHECKPOINT",
               OnLeader(ExportCommand)),
           "A .tflite or .onnx file, as the target takes, with a .json beside it; or a .h file")
        .required();

    Add("inspect", "Show what a checkpoint holds", "CHECKPOINT", OnLeader(InspectCommand));

    CLI::App& debug =
        Computing(Add("debug", "Find the layers that lose accuracy in int8, and what to change",
                      "CHECKPOINT", OnLeader(DebugCommand)));
    debug.add_option("--samples", flags_.samples, "How many samples to run; by default 64")
        ->check(CLI::Range(1, 1'000'000).description(""));
    Output(debug, "An .html page with curves, histograms and the ranking");

    CLI::App& init =
        Add("init", "Look at a data set, and write a job for it", OnLeader(InitCommand));
    init.add_option("DATA", flags_.path,
                    "A folder of class folders, one of images with masks, YOLO or VOC files, a "
                    "COCO file, a CSV file, "
                    "an .npz file, or a folder with .npy or IDX files")
        ->required()
        ->check(NotEmpty);
    init.add_option("--label", flags_.label,
                    "A table's label column, or several with commas between them")
        ->type_name("COLUMN");
    init.add_option("--window", flags_.window, "Learn from so many rows of a table at a time")
        ->type_name("ROWS")
        ->check(CLI::Range(2, 100'000));
    init.add_option("--encoding", flags_.encoding, "A table's encoding, such as cp1252 or utf-16")
        ->type_name("NAME");
    init.add_option("--model", flags_.model,
                    "The model to start from: one of the zoo, hf:NAME or an ONNX file")
        ->type_name("NAME")
        ->check(NotEmpty);
    init.add_flag("--from-scratch", flags_.from_scratch,
                  "Start from random weights, and download nothing");
    WithNormalize(init);
    Output(init, "The job file to write; by default job.yaml");
    WithDevice(Add("doctor", "Test the CPU, MPI, the driver and the GPU libraries", DoctorCommand));
  }

  const CLI::App& app() const { return app_; }
  const Flags& flags() const { return flags_; }

  Invocation Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      std::ostringstream text;
      app_.exit(request, text);
      return [help = text.str()](Communicator&) { return Report{{{"help", help}}, help}; };
    } catch (const CLI::ParseError& error) {
      return [status = Explain(error, argc > 1 ? argv[1] : "")](Communicator& communicator) {
        return communicator.Agree(status);
      };
    }
    if (!flags_.device.empty())
      flags_.changes.assignments.push_back("placement.device=" + flags_.device);
    return [command = commands_.at(app_.get_subcommands()[0]->get_name()),
            flags = flags_](Communicator& communicator) { return command(flags, communicator); };
  }

 private:
  static std::string NotEmpty(const std::string& path) {
    return path.empty() ? "the path is empty" : "";
  }

  CLI::App& Add(const std::string& name, const std::string& help, Command command) {
    commands_[name] = std::move(command);
    CLI::App& app = *app_.add_subcommand(name, help);
    app.add_flag("--json", flags_.json, "Print one JSON object");
    return app;
  }

  CLI::App& Add(const std::string& name, const std::string& help, const std::string& operand,
                Command command) {
    CLI::App& app = Add(name, help, std::move(command));
    app.add_option(operand, flags_.path,
                   operand == "JOB" ? "A job file, a checkpoint or a run folder"
                                    : "A checkpoint or a run folder")
        ->required()
        ->check(NotEmpty);
    WithSet(app);
    app.add_option("--job", flags_.changes.data_job, "Take the data from this job file")
        ->type_name("FILE")
        ->check(NotEmpty);
    return app;
  }

  void WithSet(CLI::App& app) {
    app.add_option("--set", flags_.changes.assignments,
                   "Replace a key of the job, such as train.stages.0.steps=20")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  void AddQuantize() {
    CLI::App& app = Add("quantize", "Make an integer model from a float one, with no job file",
                        QuantizeCommand);
    app.add_option("MODEL", flags_.path, "An ONNX file, a checkpoint, a run folder or hf:NAME")
        ->required()
        ->check(NotEmpty);
    app.add_option("DATA", flags_.input,
                   "A folder of images, a CSV or a NumPy file, or anything that init takes")
        ->required()
        ->check(NotEmpty);
    Output(app,
           "A .tflite or .onnx file, as the target takes, with a .json beside it; or a C header")
        .required();
    app.add_option(
           "--target", flags_.target,
           "The runtime; by default tflite, onnxruntime for a .onnx file, or micro for a .h")
        ->check(CLI::IsMember(TargetNames()));
    WithNormalize(app);
    app.add_option("--tune", flags_.tune, "Then take so many QAT steps, taught by the float model")
        ->type_name("STEPS")
        ->check(CLI::Range(int64_t{0}, int64_t{1'000'000'000}).description(""));
    app.add_option("--run", flags_.run,
                   "The run folder; by default runs/ and the name of the output")
        ->type_name("DIR")
        ->check(NotEmpty);
    app.add_flag("--overwrite", flags_.overwrite,
                 "Start afresh, and remove the folder's earlier run");
    WithSet(Computing(Streaming(app)));
  }

  CLI::App& Streaming(CLI::App& app) {
    app.add_flag("--stream", flags_.stream, "Print the metrics of each step as a line of JSON");
    return app;
  }

  void WithNormalize(CLI::App& app) {
    app.add_option(
           "--normalize", flags_.normalize,
           "The model's scale of pixels: imagenet, unit, signed, bytes, or '{mean: M, std: S}'")
        ->type_name("SCALE");
  }

  CLI::App& IntoRunFolder(CLI::App& app) {
    app.add_option("-o,--output", flags_.output, "The run folder")
        ->type_name("DIR")
        ->check(NotEmpty);
    app.add_flag("--overwrite", flags_.overwrite,
                 "Start afresh, and remove the folder's earlier run");
    return app;
  }

  void AddLaunching() {
    CLI::App& submit =
        IntoRunFolder(Computing(Add("submit", "Start a job in the background, under supervision",
                                    "JOB", OnLeader(SubmitCommand))));
    submit.add_option("--launcher", flags_.launcher, "Where to start it")
        ->check(CLI::IsMember({"local", "slurm", "kubernetes"}));
    submit
        .add_option("--sweep", flags_.sweeps, "Submit a run for each combination of these values")
        ->type_name("KEY=[A,B]")
        ->allow_extra_args(false);
    submit.add_flag("--dry-run", flags_.dry_run, "Check the job, and print what would be started");
    constexpr char kRuns[] = "A run folder, or a folder of them";
    const auto on_run = [&](const char* name, const char* help, auto command,
                            const char* operand = "A run folder") -> CLI::App& {
      CLI::App& app = Add(name, help, OnLeader(command));
      app.add_option("RUN", flags_.path, operand)->required()->check(NotEmpty);
      return app;
    };
    Add("status", "Show how runs stand", OnLeader(StatusCommand))
        .add_option("RUN", flags_.path, "A run folder, or a folder of them; by default runs");
    on_run("logs", "Print a run's log", LogsCommand)
        .add_flag("-f,--follow", flags_.follow, "Go on until the run ends");
    on_run("wait", "Wait for a run to end, and exit with its status", WaitCommand, kRuns);
    on_run("cancel", "Have a run write a checkpoint and end", CancelCommand, kRuns);
    on_run("supervise", "", SuperviseCommand).group("")->add_option("COMMAND", flags_.command);
    Add("count-gpus", "", OnLeader(CountGpusCommand)).group("");
  }

  CLI::App& Computing(CLI::App& app) {
    app.add_option("--threads", flags_.threads,
                   "Threads for each rank; by default its share of the cores")
        ->check(CLI::Range(1, 1024));
    return WithDevice(app);
  }

  CLI::App& WithDevice(CLI::App& app) {
    app.add_option("--device", flags_.device, "Where to compute")
        ->check(CLI::IsMember({"auto", "cpu", "gpu"}));
    return app;
  }

  CLI::Option& Output(CLI::App& app, const std::string& help) {
    return *app.add_option("-o,--output", flags_.output, help)->type_name("FILE")->check(NotEmpty);
  }

  CLI::Option& PredictionsFile(CLI::App& app) {
    app.add_option("--top", flags_.top, "The likeliest classes to write for each sample")
        ->type_name("K")
        ->check(CLI::Range(1, 1'000'000).description(""));
    return Output(app,
                  "A .csv file for answers, a .json file for boxes, a folder for masks or pictures "
                  "with boxes, or a .npy file for the model's outputs");
  }

  absl::Status Explain(const CLI::ParseError& error, const std::string& first) const {
    if (commands_.contains(first))
      return BadInput("%s. See octavo %s --help.", error.what(), first);

    std::vector<std::string> shown = Keys(commands_);
    std::erase_if(shown, [&](const std::string& name) {
      return app_.get_subcommand(name)->get_group().empty();
    });
    return BadInput("%s %s See octavo --help.",
                    first.empty() ? "Name a command." : "'" + first + "' is not a command.",
                    Suggestion(first, shown));
  }

  CLI::App app_{"Trains neural networks for 8-bit deployment.", "octavo"};
  Flags flags_;
  std::map<std::string, Command> commands_;
};

}  // namespace

Report CompleteCommandLine(const std::vector<std::string>& words) {
  const std::vector<std::string> found = Completions(Parser().app(), words);
  return {.text = AsLines(found), .exit_code = found.empty() ? 1 : 0};
}

double TimeoutOfCommandLine(int argc, const char* const* argv) {
  Parser parser;
  parser.Parse(argc, argv);
  const Flags& flags = parser.flags();
  const double otherwise = pb::Launch().timeout_seconds();
  // The operand of `quantize` is no job. A pipe can be read only once.
  if (parser.app().got_subcommand("quantize")) return otherwise;
  if (!IsFolder(flags.path) && !InputFile::Open(flags.path).ok()) return otherwise;
  const absl::StatusOr<JobInput> input = ReadJobInput(flags.path, flags.changes, flags.output);
  return input.ok() ? input->job.spec.launch().timeout_seconds() : otherwise;
}

Invocation ParseCommandLine(int argc, const char* const* argv) {
  return Parser().Parse(argc, argv);
}

}  // namespace octavo

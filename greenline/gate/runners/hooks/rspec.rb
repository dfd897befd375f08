# Reports a run of RSpec from its reporter's events, whichever formatters the command asks for.
require 'securerandom'

module GreenlineRSpec
  CHANNEL = File.join(__dir__, 'channel')
  ROOT = "#{ENV['GREENLINE_ROOT']}/"
  RUN = SecureRandom.hex(12)
  OUTCOMES = { example_passed: 'passed', example_failed: 'failed', example_pending: 'skipped' }.freeze
  LONGEST = RUBY_PLATFORM.include?('darwin') ? 470 : 900 # characters, so that a line is written in one piece
  OPEN = File.method(:open) # bound now, because tests may replace it

  class << self
    def tell(event, value = '', run = RUN)
      @red ||= %w[failed broken].include?(event)
      OPEN.call(CHANNEL, File::WRONLY) { |pipe| pipe.syswrite("#{run}\t#{event}\t#{value.tr("\n", ' ')[0, LONGEST]}\n") }
    end

    def hear(event, notification)
      if OUTCOMES.key?(event)
        example = notification.example
        scope = "#{File.expand_path(example.metadata[:rerun_file_path]).delete_prefix(ROOT)}::"
        # An example without words is described by its last expectation, which differs when it fails.
        unnamed = example.metadata[:description_args].empty?
        group = example.example_group.metadata[:full_description]
        tell(OUTCOMES[event], scope + (unnamed ? "#{group} (example #{example.metadata[:scoped_id]})" : example.full_description))
        tell('took', "#{(example.execution_result.run_time * 1000).round} #{scope}")
      elsif event == :start # Under `--fail-fast`, the examples behind a red one would seem to be gone.
        RSpec.configuration.force(fail_fast: false) unless ENV['GREENLINE_STOP_EARLY']
      elsif event == :dump_summary
        tell('broken') if notification.errors_outside_of_examples_count.positive?
        tell('missing') if notification.examples.empty? && !@red
        tell('end')
      end
    end

    # A runner with red tests exits 0, so that the steps behind it run. The gate counts it as failed.
    def mask(error)
      return unless @red && error.is_a?(SystemExit) && !error.success? && !ENV['GREENLINE_STOP_EARLY']

      tell('masked', error.status.to_s)
      exit 0
    end
  end

  def notify(event, notification)
    GreenlineRSpec.hear(event, notification)
    super
  end
end

# A runner that a test starts is that test's business.
if ENV.delete('GREENLINE_REPORT')
  if ENV.fetch('GREENLINE_WITHOUT', '').split(',').include?('rspec')
    GreenlineRSpec.tell('left out', 'rspec', 'runner')
    exit!(0)
  end
  GreenlineRSpec.tell('begin')
  RSpec::Core::Reporter.prepend(GreenlineRSpec)
  pid = Process.pid
  at_exit { GreenlineRSpec.mask($!) if Process.pid == pid }
end
